"""Reports how far the rank has come in each process group, and what it waits for once it stands still."""

from __future__ import annotations

import os
import sys
import threading
import time
from typing import Any

import torch

from . import calls, eager, ending, groups, recorder, stacks
from .calls import Call
from .groups import Counter
from .parts import Part

# A rank stands still once nothing has changed from one report to the next.
STANDSTILL_SECONDS = 0.9
# A recorder's entries are slow to read. Unless its status shows unfinished calls, they are read only after this long.
LONG_STANDSTILL_SECONDS = 3.0
# The most calls reported for one group, both of the unfinished and of the finished.
MOST_CALLS = 4

C10D_FILE = "/torch/distributed/distributed_c10d.py"
# Its functions that wait for other ranks wherever they stand, and those in which a rank is the one that holds others up.
JOINING = ("init_process_group", "new_group", "split_group", "monitored_barrier")
WORKING = ("destroy_process_group", "_abort_process_group", "_object_to_tensor", "_tensor_to_object")
# Where a rank stands while C++ waits for it, but also while C++ computes.
MAY_WAIT = ("/torch/autograd/", "/torch/cuda/", "/torch/distributed/", "/torch/nn/parallel/", "/torch/_ops.py")


class Observer:
    def __init__(self, watcher: calls.Watcher, recorders: list[recorder.Recorder]) -> None:
        self.watcher = watcher
        self.recorders = recorders
        self.identity: dict[str, Any] = {}
        # progress is what the rank has begun. position also has what has completed, or failed.
        self.progress: Any = None
        self.position: Any = None
        self.moved_at = time.monotonic()
        # What each recorder has, which is read once in a standstill.
        self.recorded: dict[str, Recorded] = {}
        self.previous_frames: list[dict[str, Any]] = []
        # The last wait that was seen since the rank made progress.
        self.last_wait: Wait | None = None

    def report(self, state: dict[str, Any]) -> None:
        self.identify(state["frames"])
        state.update(self.identity)
        counters = groups.read()
        still = self.time_standstill(state, counters)
        state["ending"] = ending.read(bool(state.get("exiting")))
        if state["ending"] == ending.IN_ERROR and self.watcher.failure is not None:
            state["ending"] = ending.IN_CALL  # The script caught the call's exception, and gave up.
        wait = None
        if state["ending"] == ending.IN_CALL:
            wait = self.failed_wait(counters)
        elif not state["ending"] and still >= STANDSTILL_SECONDS:
            wait = self.current_wait(state["frames"], counters, still)
            self.last_wait = wait if wait.waiting else self.last_wait
        self.previous_frames = state["frames"]
        wait = wait or Wait([], 0.0)
        state["still_seconds"] = round(max(still, wait.seconds), 1)
        state["waiting"] = wait.waiting
        state["waited_seconds"] = round(wait.seconds, 1) if wait.waiting or wait.unconfirmed else 0
        state["groups"] = [wait.position_in(counter) for counter in counters]

    def identify(self, frames: list[dict[str, Any]]) -> None:
        world = groups.world()
        if world is not None:
            self.identity = {"world_rank": world.rank(), "world_size": world.size(), "trains": True}
        elif "init_process_group" in c10d_functions(frames):
            self.identity = {**announced_identity(), "trains": True}

    def before_destroy(self, *_: Any, **__: Any) -> None:
        self.identify([])
        groups.read()

    def time_standstill(self, state: dict[str, Any], counters: list[Counter]) -> float:
        for each in self.recorders:
            each.read_status()
        progress = (state.get("step"), self.watcher.moves, [(counter.key, counter.issued) for counter in counters])
        position = (progress, is_in_c10d(state["frames"]), [each.status for each in self.recorders])
        if progress != self.progress:
            self.last_wait = None
        if position != self.position:
            self.moved_at = time.monotonic()
            self.recorded = {}
        self.progress = progress
        self.position = position
        return time.monotonic() - self.moved_at

    def current_wait(self, frames: list[dict[str, Any]], counters: list[Counter], still: float) -> Wait:
        awaited = self.watcher.awaited_calls()
        if frames == self.previous_frames:  # Reading holds the GIL, which a script that moves needs.
            self.read_recorders(counters, still)
        unfinished = [call for recorded in self.recorded.values() for call in recorded.unfinished]
        unfinished = self.watcher.without_unawaited(unfinished)
        # A recorder that is on has the collectives among those awaited too.
        unfinished += [call for call in awaited if not call.number or not self.is_recorded(call.counter)]
        wait = Wait(unfinished, still)
        wait.last = [call for recorded in self.recorded.values() for call in recorded.finished]
        wait.last += [call for call in list(self.watcher.latest) if not self.is_recorded(call.counter)]
        wait.waiting = bool(unfinished or awaited) or is_in_c10d(frames)
        if wait.waiting:
            return wait
        may_wait = bool(frames) and any(part in frames[0]["file"] for part in MAY_WAIT)
        wait.unconfirmed = [counter for counter in counters if self.is_unconfirmed(counter, may_wait)]
        wait.waiting = may_wait and bool(wait.unconfirmed)
        return wait

    def is_recorded(self, counter: Counter) -> bool:
        return any(each.backend == counter.backend and each.is_on() for each in self.recorders)

    def is_unconfirmed(self, counter: Counter, may_wait: bool) -> bool:
        if counter.destroyed:
            return False
        if counter.backend == "gloo":
            return may_wait and not self.is_recorded(counter)
        if counter.has_transfers:  # Some versions count them, so a pipeline's middle stages would look ahead for ever.
            return False
        # A rank can wait for its GPU in any line. NCCL connects in a group's first collective, before that is recorded.
        return not self.is_recorded(counter) or (may_wait and counter.issued == 1)

    def read_recorders(self, counters: list[Counter], still: float) -> None:
        for each in self.recorders:
            due = each.seems_busy() or still >= LONG_STANDSTILL_SECONDS
            if due and each.is_on() and each.backend not in self.recorded:
                self.recorded[each.backend] = Recorded(each, counters)

    def failed_wait(self, counters: list[Counter]) -> Wait:
        """Returns the wait in which the script ended. A recorder takes a call that failed for one that completed."""
        if self.watcher.failure is not None:
            call, seconds = self.watcher.failure
            return Wait([call], seconds)
        if self.last_wait is None:
            gloo = [each for each in self.recorders if each.backend == "gloo" and each.is_on()]
            self.last_wait = Wait([call for each in gloo for call in latest_calls(each, counters)], 0.0)
        return self.last_wait


class Wait:
    """What a rank that stands still waits for."""

    def __init__(self, unfinished: list[Call], seconds: float) -> None:
        self.calls = unfinished
        self.seconds = seconds
        self.last: list[Call] = []
        self.waiting = bool(unfinished)
        self.unconfirmed: list[Counter] = []

    def position_in(self, counter: Counter) -> dict[str, Any]:
        own = [call for call in self.calls if call.counter is counter]
        first_unfinished = min((call.number for call in own if call.number), default=counter.issued + 1)
        return {
            "group": counter.key,
            "size": len(counter.ranks),
            "issued": counter.issued,
            "completed": first_unfinished - 1,
            "calls": [call.report() for call in own[:MOST_CALLS]],
            "last": [call.report() for call in self.last if call.counter is counter and call.number],
            "unconfirmed": counter in self.unconfirmed,
        }


class Recorded:
    """A recorder's unfinished calls, and each group's last finished ones."""

    def __init__(self, source: recorder.Recorder, counters: list[Counter]) -> None:
        self.unfinished: list[Call] = []
        self.finished: list[Call] = []
        for counter, launches in source.read_launches(counters).items():
            for launch in filter(recorder.is_unfinished, launches):
                self.unfinished += recorder.calls_of(counter, launch)
            finished = [launch for launch in launches if not recorder.is_unfinished(launch)]
            for launch in finished[-MOST_CALLS:]:
                self.finished += recorder.calls_of(counter, launch)


def latest_calls(source: recorder.Recorder, counters: list[Counter]) -> list[Call]:
    latest = []
    for counter, launches in source.read_launches(counters).items():
        for launch in launches[-MOST_CALLS:]:
            latest += recorder.calls_of(counter, launch)
    return latest


def c10d_functions(frames: list[dict[str, Any]]) -> list[str]:
    return [frame["function"] for frame in frames if frame["file"].endswith(C10D_FILE)]


def is_in_c10d(frames: list[dict[str, Any]]) -> bool:
    """Tells whether the stack is in a function of torch.distributed that can only be waiting for other ranks."""
    functions = c10d_functions(frames)
    if any(function in JOINING for function in functions):
        return True
    return bool(c10d_functions(frames[:1])) and not any(function in WORKING for function in functions)


def announced_identity() -> dict[str, Any]:
    """Returns the rank and the size with which the main thread is in init_process_group."""
    frame = stacks.current_frames().get(threading.main_thread().ident or 0)
    while frame is not None:
        if frame.f_code.co_name == "init_process_group" and frame.f_code.co_filename.endswith(C10D_FILE):
            break
        frame = frame.f_back
    arguments = frame.f_locals if frame is not None else {}
    identity = {}
    for field, argument, variable in (("world_rank", "rank", "RANK"), ("world_size", "world_size", "WORLD_SIZE")):
        given = arguments.get(argument)
        if isinstance(given, int) and given >= 0:
            identity[field] = given
        elif os.environ.get(variable, "").isdecimal():
            identity[field] = int(os.environ[variable])
    return identity


def install(part: Part) -> None:
    # Early versions do not import it with torch.
    part.after_import("torch.distributed", lambda: observe(part, sys.modules["torch.distributed"]))


def observe(part: Part, distributed: Any) -> None:
    if not distributed.is_available():
        return
    bindings = getattr(torch._C, "_distributed_c10d", distributed)
    observer = Observer(calls.install(part, bindings), recorder.find(bindings))
    ending.install(part)
    eager.around(part, distributed, "destroy_process_group", observer.before_destroy)
    part.on_report(observer.report)
