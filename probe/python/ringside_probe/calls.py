"""Follows the calls that Python makes on gloo, and its sends and receives on any backend.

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

from . import eager, groups, reporter, signals, steps
from .autograd import current_graph_task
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

    def key(self) -> tuple[str, int, str, int | None]:
        """Returns what this call has in common with the flight recorder's entry for it."""
        return self.counter.key, self.number, "" if self.number else self.name, self.peer

    def report(self) -> dict[str, Any]:
        return {"name": self.name, "number": self.number, "shape": self.shape, "peer": self.peer}


def describe_shape(elements: int, dtype: str) -> str:
    return f"{elements:,} {dtype}"


class Watcher:
    def __init__(self, work_type: type) -> None:
        self.work_type = work_type
        self.by_work: dict[weakref.ref[Any], Call] = {}
        # The thread that last updated the parameters. Until one has, the main thread is taken to train.
        self.training_thread: int | None = None
        # The call that each training thread waits for now, and since when, and the call that each other thread does.
        self.awaited: dict[int, tuple[Call, float]] = {}
        self.awaited_aside: dict[int, Call] = {}
        # A GPU's sends and receives that nobody has waited for yet, and the keys of those that other threads make.
        self.posted: weakref.WeakKeyDictionary[Any, Call] = weakref.WeakKeyDictionary()
        self.posted_aside: set[Any] = set()
        # The first call that has failed since any finished, and how long it had waited.
        self.failure: tuple[Call, float] | None = None
        # Grows when a call begins on any backend, and when one finishes on gloo.
        self.moves = 0
        self.latest: collections.deque[Call] = collections.deque(maxlen=LAST_CALLS)
        self.last_call = LastCallFile()

    def note_training_thread(self, _: Any) -> None:
        self.training_thread = threading.get_ident()

    def is_training_thread(self) -> bool:
        """On a GPU, autograd's threads run the backward pass for it."""
        thread = self.training_thread or threading.main_thread().ident
        return threading.get_ident() == thread or current_graph_task() != -1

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

    def remember(self, work: Any, call: Call) -> None:
        # A WeakKeyDictionary's callback is written in Python, and would lose the exception of a signal handler.
        self.by_work[weakref.ref(work, self.by_work.pop)] = call

    def end_collective(self, call: Call, work: Any) -> None:
        if work is not None:
            self.remember(work, call)

    def begin_transfer(self, name: str, has_peer: bool, group: Any, *args: Any, **_: Any) -> Any:
        self.moves += 1
        counter = gloo_counter(group, first_tensor(args)) or gpu_counter(group)
        if counter is None:
            return None
        counter.has_transfers = True
        call = Call(counter, name)
        if has_peer and len(args) > 1 and isinstance(args[1], int) and 0 <= args[1] < len(counter.ranks):
            call.peer = counter.ranks[args[1]]
        return call, group, counter.sequence_number(group) if counter.backend == "gloo" else 0

    def end_transfer(self, begun: tuple[Call, Any, int], work: Any) -> None:
        call, group, before = begun
        if call.counter.backend != "gloo":
            self.post(call, work)
            return
        call.counter.surplus += min(call.counter.sequence_number(group) - before, 1)
        if work is None:
            self.failure = self.failure or (call, 0.0)
        else:
            self.remember(work, call)

    def post(self, call: Call, work: Any) -> None:
        if not self.is_training_thread():
            self.posted_aside.add(call.key())
        elif type(work) is self.work_type:  # A call in a batch has none of its own.
            self.posted[work] = call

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
        if type(work) is not self.work_type:  # A subclass may have no hash.
            return None
        posted = self.posted.pop(work, None)
        if posted is not None and not self.is_training_thread():
            self.posted_aside.add(posted.key())
        call = self.by_work.get(weakref.ref(work))
        if call is None:
            return None
        if self.is_training_thread():
            self.awaited[threading.get_ident()] = (call, time.monotonic())
        else:
            self.awaited_aside[threading.get_ident()] = call
        return call

    def end_wait(self, call: Call, result: Any) -> None:
        if self.awaited_aside.pop(threading.get_ident(), None) is not None:
            self.moves += result is not None
            return
        _, since = self.awaited.pop(threading.get_ident(), (call, time.monotonic()))
        if result is None:
            self.failure = self.failure or (call, time.monotonic() - since)
            return
        self.failure = None
        self.moves += 1

    def forget_wait(self) -> None:
        self.awaited_aside.pop(threading.get_ident(), None)
        self.awaited.pop(threading.get_ident(), None)

    def awaited_calls(self) -> list[Call]:
        return [call for call, _ in list(self.awaited.values())]

    def without_unawaited(self, unfinished: list[Call]) -> list[Call]:
        """Leaves out of a recorder's calls those that the training thread is known not to wait for."""
        # Unlike values, keyrefs is safe while another thread adds a call.
        works = [reference() for reference in self.posted.keyrefs()]
        posted = [self.posted.get(work) for work in works if work is not None]
        aside = list(self.awaited_aside.values())
        unawaited = collections.Counter(call.key() for call in (*posted, *aside) if call is not None)
        kept = []
        for call in unfinished:
            if unawaited[call.key()] > 0:
                unawaited[call.key()] -= 1
            elif call.key() not in self.posted_aside:
                kept.append(call)
        return kept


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


def gpu_counter(group: Any) -> Counter | None:
    return next((counter for counter in groups.counters_of(group) if counter.backend != "gloo"), None)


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
        except OSError as error:
            signals.pass_on(error)  # A full disk may have room again next time.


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
        if eager.is_compiling():
            return original(self, *args, **kwargs)
        result = None
        try:
            token = enter(self, *args, **kwargs)
            try:
                result = original(self, *args, **kwargs)
                return result
            finally:
                if token is not None:
                    leave(token, result)
        except BaseException as error:
            eager.recover(error)
            raise

    eager.replace_virtual(owner, name, method)


def install(part: Part, c10d: Any) -> Watcher:
    watcher = Watcher(c10d.Work)
    signals.on_interrupt.append(watcher.forget_wait)
    steps.before_step.append(part.guard(watcher.note_training_thread))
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
