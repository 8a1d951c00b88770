"""Follows what the training thread does, and reports how each step's time was spent."""

from __future__ import annotations

import sys
import threading
import time
from typing import Any

import torch

from . import busbw, clocks, eager, pace, series, steps, waits
from .autograd import current_graph_task
from .clocks import BETWEEN, COMM, COMPUTE, DATA
from .parts import Part

# After a first burst of points, steps that come faster than this share a point, which has their means.
POINTS_PER_SECOND = 20
BURST_POINTS = 1000


class Timer:
    """Follows the training thread's activities, and passes them on to the clock that suits its device."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.thread = threading.main_thread().ident
        # There is none until the first step has ended, and shown the device.
        self.clock: clocks.StepClock | None = None
        self.activity = BETWEEN
        self.comm_bytes = 0
        # The rank's places in the groups in which it has sent or received during this step.
        self.places: set[int] = set()
        self.roles: list[str] = []
        self.history = pace.History()
        self.points = Points()
        self.forward = ForwardWatch(part, self)

    def is_training_thread(self) -> bool:
        """On a GPU, autograd's threads run the backward pass for it."""
        return threading.get_ident() == self.thread or current_graph_task() != -1

    def switch(self, activity: int) -> None:
        if activity != self.activity and self.clock is not None:
            self.clock.switch(activity)
        self.activity = activity

    def begin_comm(self, *args: Any, **kwargs: Any) -> int | None:
        """Returns the activity to switch back to."""
        if not self.is_training_thread():
            return None
        before = self.activity
        self.switch(COMM)
        return before

    def begin_fetch(self, *args: Any, **kwargs: Any) -> int | None:
        if not self.is_training_thread():
            return None
        steps.announce_batch()
        before = self.activity
        self.switch(DATA)
        return COMPUTE if before == BETWEEN else before

    def begin_compute(self, *args: Any, **kwargs: Any) -> None:
        if self.activity == BETWEEN and self.is_training_thread():
            self.switch(COMPUTE)

    def end_step(self, step: int) -> None:
        self.points.count_bytes(self.comm_bytes)
        self.comm_bytes = 0
        self.roles = [*self.roles[-4:], ",".join(map(str, sorted(self.places)))]
        self.places.clear()
        self.activity = BETWEEN
        self.forward.arm()
        if self.clock is None:
            self.clock = self.choose_clock()
            self.points = Points()
            return
        for split in self.clock.end_step(step):
            self.points.add(split)
            if split.comm_wait is not None:
                self.history.add(split)

    def choose_clock(self) -> clocks.StepClock:
        groups = getattr(steps.last_optimizer(), "param_groups", [])
        devices = (parameter.device for group in groups for parameter in group["params"])
        device = next(devices, torch.device("cpu"))
        if device.type == "cuda" and hasattr(torch.cuda, "is_current_stream_capturing"):
            stream = torch.cuda.current_stream(device)
            waits.watch_streams(self.part, self, stream)
            return clocks.EventClock(torch.cuda, stream)
        # With CUDA in use, parameters on the CPU are the optimizer's offloaded copies.
        if device.type == "cpu" and not getattr(torch.cuda, "_initialized", False):
            return clocks.HostClock()
        return clocks.StepClock()

    def report(self, state: dict[str, Any]) -> None:
        roles = self.roles
        # A send now and then, as of an evaluation's results, makes no pipeline stage.
        role = max(roles, key=roles.count, default="")
        state["pace"] = self.history.summarize(role[:64])


class ForwardWatch:
    """Tells the timer of a step's first forward pass, by a global hook that is there only between steps."""

    def __init__(self, part: Part, timer: Timer) -> None:
        self.timer = timer
        self.hook = eager.guard(part, self.on_forward)
        self.handle: Any = None
        # Before 2.0, a hook may not remove itself.
        self.allowed = int(torch.__version__.split(".")[0]) >= 2

    def arm(self) -> None:
        if self.allowed and self.handle is None:
            self.handle = torch.nn.modules.module.register_module_forward_pre_hook(self.hook)

    def disarm(self) -> None:
        handle = self.handle
        self.handle = None
        if handle is not None:
            handle.remove()

    def on_forward(self, *_: Any) -> None:
        if not self.timer.is_training_thread():
            return
        if torch.is_grad_enabled():
            self.disarm()
            self.timer.begin_compute()
            return
        steps.announce_batch()
        if self.timer.activity == COMPUTE:
            self.timer.switch(BETWEEN)  # The batch was one for an evaluation.

    def forbid(self, *args: Any, **kwargs: Any) -> None:
        """Gives the hook up for good. torch.compile would warn of it, and trace modules differently."""
        self.allowed = False
        self.disarm()

    def watch_compiler(self) -> None:
        context = getattr(sys.modules["torch._dynamo.eval_frame"], "OptimizeContext", None)
        if context is None:
            self.forbid()
            return
        # This does not depend on the part being on, since the hook outlives a failure.
        context.__init__ = eager.wrap(context.__init__, self.forbid, self.forbid)


class Points:
    """Records the rank's series, at a bounded rate."""

    def __init__(self) -> None:
        self.allowance = float(BURST_POINTS)
        self.allowed_at = time.monotonic()
        self.splits: list[clocks.Split] = []
        self.comm_bytes = 0
        self.counted_steps = 0

    def count_bytes(self, comm_bytes: int) -> None:
        self.comm_bytes += comm_bytes
        self.counted_steps += 1

    def add(self, split: clocks.Split) -> None:
        self.splits.append(split)
        now = time.monotonic()
        self.allowance = min(self.allowance + (now - self.allowed_at) * POINTS_PER_SECOND, BURST_POINTS)
        self.allowed_at = now
        if self.allowance < 1:
            return
        self.allowance -= 1
        series.record_own(split.step, self.take_means())

    def take_means(self) -> dict[str, float]:
        splits = self.splits
        self.splits = []
        values = {"step_time": shorten(sum(split.step_time for split in splits) / len(splits))}
        if splits[0].comm_wait is not None:
            values["comm_wait"] = shorten(sum(split.comm_wait or 0.0 for split in splits) / len(splits))
            values["data_wait"] = shorten(sum(split.data_wait for split in splits) / len(splits))
        if self.counted_steps:
            values["comm_bytes"] = self.comm_bytes // self.counted_steps
        self.comm_bytes = 0
        self.counted_steps = 0
        return values


def shorten(seconds: float) -> float:
    """Keeps three digits, and none below 10 µs, so that the series take little room."""
    return round(float(f"{seconds:.3g}"), 5)


def watch_loaders(part: Part, timer: Timer) -> None:
    loading = sys.modules["torch.utils.data.dataloader"]
    iterator = getattr(loading, "_BaseDataLoaderIter", None) or loading._DataLoaderIter
    eager.around(part, loading.DataLoader, "__iter__", timer.begin_fetch, timer.switch)
    eager.around(part, iterator, "__next__", timer.begin_fetch, timer.switch)


def install(part: Part) -> None:
    timer = Timer(part)
    part.after_import("torch.utils.data.dataloader", lambda: watch_loaders(part, timer))
    waits.install(part, timer)
    part.after_import("torch._dynamo.eval_frame", timer.forward.watch_compiler)
    steps.after_step.append(part.guard(timer.end_step))
    part.on_report(timer.report)
    busbw.install(part)
