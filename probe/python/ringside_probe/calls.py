"""Follows the calls that Python makes on gloo.

The flight recorder leaves out gloo's sends and receives, older versions have none, and it is lost if gloo aborts.
"""

from __future__ import annotations

import collections
import functools
import os
import threading
import time
import weakref
from typing import Any, Callable

import torch

from . import eager, groups, reporter
from .groups import Counter
from .parts import Part

# For each method of ProcessGroup: gloo's name for what it does, and the argument whose size the members must agree on.
COLLECTIVES: dict[str, tuple[str, int | None]] = {
    "allreduce": ("all_reduce", 0),
    "broadcast": ("broadcast", 0),
    "reduce": ("reduce", 0),
    "allgather": ("all_gather", 1),
    "_allgather_base": ("all_gather", 1),
    "all_gather_single": ("all_gather", 1),
    "_reduce_scatter_base": ("all_reduce", 1),
    "reduce_scatter_single": ("all_reduce", 1),
    "gather": ("gather", 1),
    "scatter": ("scatter", None),
    "alltoall": ("all_to_all", None),
    "alltoall_base": ("all_to_all", None),
    "all_to_all_single": ("all_to_all", None),
    "barrier": ("barrier", None),
}
# Asking another kind of tensor for its size could run the script's code.
PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
# Some ranks may finish a call that aborts others, and go on to the next.
LAST_CALLS = 4
LINE_BYTES = 256


class Call:
    """A collective, which has a number, or a send or a receive."""

    def __init__(self, counter: Counter, name: str, number: int = 0, shape: str = "", peer: int | None = None) -> None:
        self.counter = counter
        self.name = name
        self.number = number
        self.shape = shape
        self.peer = peer

    def report(self) -> dict[str, Any]:
        return {"name": self.name, "number": self.number, "shape": self.shape, "peer": self.peer}


def describe_shape(elements: int, dtype: str) -> str:
    return f"{elements:,} {dtype}"


class Watcher:
    def __init__(self, work_type: type) -> None:
        self.work_type = work_type
        self.by_work: weakref.WeakKeyDictionary[Any, Call] = weakref.WeakKeyDictionary()
        # The call that each thread waits for now, and since when.
        self.awaited: dict[int, tuple[Call, float]] = {}
        # The first call that has failed since any finished, and how long it had waited.
        self.failure: tuple[Call, float] | None = None
        # Grows when a call begins on any backend, and when one finishes on gloo.
        self.moves = 0
        self.latest: collections.deque[Call] = collections.deque(maxlen=LAST_CALLS)
        self.last_call = LastCallFile()

    def begin_collective(self, name: str, sized: int | None, group: Any, *args: Any, **_: Any) -> Call | None:
        self.moves += 1
        tensor = first_tensor(args[sized or 0 :])
        counter = gloo_counter(group, tensor)
        if counter is None:
            return None
        call = Call(counter, name, counter.sequence_number(group) - counter.surplus + 1)
        if tensor is not None and tensor.is_sparse:
            call.name = "sparse_" + name
        elif tensor is not None and sized is not None:
            call.shape = describe_shape(tensor.numel(), str(tensor.dtype).replace("torch.", ""))
        self.latest.append(call)
        self.last_call.write(call)
        return call

    def end_collective(self, call: Call, work: Any) -> None:
        if work is not None:
            self.by_work[work] = call

    def begin_transfer(self, name: str, has_peer: bool, group: Any, *args: Any, **_: Any) -> Any:
        self.moves += 1
        counter = gloo_counter(group, first_tensor(args))
        if counter is None:
            return None
        call = Call(counter, name)
        if has_peer and len(args) > 1 and isinstance(args[1], int) and 0 <= args[1] < len(counter.ranks):
            call.peer = counter.ranks[args[1]]
        return call, group, counter.sequence_number(group)

    def end_transfer(self, begun: tuple[Call, Any, int], work: Any) -> None:
        call, group, before = begun
        call.counter.surplus += min(call.counter.sequence_number(group) - before, 1)
        if work is None:
            self.failure = self.failure or (call, 0.0)
        else:
            self.by_work[work] = call

    def begin_monitored_barrier(self, group: Any, *_: Any, **__: Any) -> Any:
        for counter in groups.counters_of(group):
            if counter.backend == "gloo":
                return counter, group, counter.sequence_number(group)
        return None

    def end_monitored_barrier(self, begun: tuple[Counter, Any, int], _: Any) -> None:
        """It makes more sends and receives on rank 0 than on the others. The flight recorder counts two calls."""
        counter, group, before = begun
        counter.surplus += counter.sequence_number(group) - before - 2

    def begin_wait(self, work: Any, *_: Any, **__: Any) -> Call | None:
        call = self.by_work.get(work) if type(work) is self.work_type else None  # A subclass may have no hash.
        if call is not None:
            self.awaited[threading.get_ident()] = (call, time.monotonic())
        return call

    def end_wait(self, call: Call, result: Any) -> None:
        _, since = self.awaited.pop(threading.get_ident(), (call, time.monotonic()))
        if result is None:
            self.failure = self.failure or (call, time.monotonic() - since)
            return
        self.failure = None
        self.moves += 1

    def awaited_calls(self) -> list[Call]:
        return [call for call, _ in list(self.awaited.values())]


def first_tensor(value: Any) -> Any:
    while isinstance(value, (list, tuple)) and value:
        value = value[0]
    return value if type(value) in PLAIN_TENSORS else None


def gloo_counter(group: Any, tensor: Any) -> Counter | None:
    """Returns the counter of the backend that takes the call, if that is certainly gloo."""
    counters = groups.counters_of(group)
    if len(counters) > 1 and (tensor is None or tensor.device.type != "cpu"):
        return None
    for counter in counters:
        if counter.backend == "gloo":
            return counter
    return None


class LastCallFile:
    """Keeps the latest collectives for the worker, in case the process aborts. Its lines are overwritten in turn."""

    def __init__(self) -> None:
        self.path = ""
        self.descriptor = -1
        self.written = 0

    def write(self, call: Call) -> None:
        group = f'"group": "{call.counter.key}", "size": {len(call.counter.ranks)}'
        line = f'{{{group}, "number": {call.number}, "name": "{call.name}", "shape": "{call.shape}"}}'
        offset = self.written % LAST_CALLS * LINE_BYTES
        self.written += 1
        try:
            if self.path != reporter.files:  # A forked child that becomes a rank has files of its own.
                self.descriptor = os.open(reporter.files + ".call", os.O_WRONLY | os.O_CREAT, 0o644)
                self.path = reporter.files
            os.pwrite(self.descriptor, line.encode().ljust(LINE_BYTES - 1) + b"\n", offset)
        except OSError:
            pass  # A full disk may have room again next time.


def count_from_now(group: Any, _: Any) -> None:
    """Before 2.0, a sequence number starts at a random value."""
    for counter in groups.counters_of(group):
        counter.surplus = counter.sequence_number(group)


def around(part: Part, owner: Any, name: str, before: Callable[..., Any], after: Callable[[Any, Any], None]) -> None:
    """Wraps a C++ method. Unless before returns None, after gets that and the result, which is None after an error."""
    if not hasattr(owner, name):
        return
    original = getattr(owner, name)
    enter = eager.guard(part, before)
    leave = eager.guard(part, after)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        token = None if eager.is_compiling() else enter(self, *args, **kwargs)
        if token is None:
            return original(self, *args, **kwargs)
        result = None
        try:
            result = original(self, *args, **kwargs)
            return result
        finally:
            leave(token, result)

    # pybind11 takes this for an override. It calls it again without end, unless the caller has the method's name.
    if hasattr(method.__code__, "replace"):
        method.__code__ = method.__code__.replace(co_name=name)
    setattr(owner, name, functools.wraps(original)(eager.never_compile(method)))


def install(part: Part, c10d: Any) -> Watcher:
    watcher = Watcher(c10d.Work)
    for method, (name, sized) in COLLECTIVES.items():
        begin = functools.partial(watcher.begin_collective, name, sized)
        around(part, c10d.ProcessGroup, method, begin, watcher.end_collective)
    for method, name in (("send", "send"), ("recv", "recv"), ("recv_anysource", "recv")):
        begin = functools.partial(watcher.begin_transfer, name, method == name)
        around(part, c10d.ProcessGroup, method, begin, watcher.end_transfer)
    around(part, c10d.ProcessGroup, "monitored_barrier", watcher.begin_monitored_barrier, watcher.end_monitored_barrier)
    around(part, c10d.Work, "wait", watcher.begin_wait, watcher.end_wait)
    if not hasattr(c10d.ProcessGroup, "_get_backend"):
        around(part, c10d.ProcessGroup, "_set_sequence_number_for_group", lambda group: group, count_from_now)
    return watcher
