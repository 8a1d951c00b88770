"""Notes when steps end and how long checkpoints take to save. The server judges goodput by them."""

from __future__ import annotations

import collections
import io
import os
import sys
import threading
import time
from typing import Any

import torch

from . import eager, series, steps
from .parts import Part

# The functions that write a checkpoint, besides torch.save, by module.
SAVERS = {
    "torch.distributed.checkpoint": ("save", "save_state_dict"),
    "safetensors.torch": ("save_file",),
}


class StepEnds:
    """Keeps the first and the latest step since the last report. Between reports, that shows every long pause."""

    def __init__(self) -> None:
        self.ends: collections.deque[tuple[int, float]] = collections.deque()

    def note(self, step: int) -> None:
        self.ends.append((step, time.time()))

    def take(self) -> list[dict[str, float]]:
        ends = [self.ends.popleft() for _ in range(len(self.ends))]
        return [{"step": step, "at": at} for step, at in ends[:1] + ends[1:][-1:]]


class Saves:
    """Adds up the saves between two steps, since a checkpoint may be several files."""

    def __init__(self) -> None:
        self.inside = False
        self.step = 0
        self.seconds = 0.0
        self.unreported: collections.deque[dict[str, float]] = collections.deque(maxlen=8)

    def begin(self, *args: Any, **kwargs: Any) -> float | None:
        """Leaves out a save inside another, one in the background, and one before training."""
        if self.inside or steps.current == 1 or threading.current_thread() is not threading.main_thread():
            return None
        self.inside = True
        return time.monotonic()

    def begin_torch_save(self, obj: Any = None, f: Any = None, *args: Any, **kwargs: Any) -> float | None:
        """Leaves out a save to memory, which is how tensors are pickled."""
        return self.begin() if isinstance(f, (str, os.PathLike, io.BufferedWriter, io.FileIO)) else None

    def end(self, began: float) -> None:
        self.inside = False
        if self.step != steps.current - 1:
            self.step = steps.current - 1
            self.seconds = 0.0
        self.seconds += time.monotonic() - began
        self.unreported.append({"step": self.step, "at": time.time(), "seconds": self.seconds})

    def take(self) -> list[dict[str, float]]:
        return [self.unreported.popleft() for _ in range(len(self.unreported))]


def watch_module(part: Part, saves: Saves, module: str) -> None:
    def wrap() -> None:
        for name in SAVERS[module]:
            eager.around(part, sys.modules[module], name, saves.begin, saves.end)

    part.after_import(module, wrap)


def install(part: Part) -> None:
    ends = StepEnds()
    saves = Saves()

    def report(state: dict[str, Any]) -> None:
        series.record_times(ends.take(), saves.take())

    steps.after_step.append(part.guard(ends.note))
    eager.around(part, torch, "save", saves.begin_torch_save, saves.end)
    for module in SAVERS:
        watch_module(part, saves, module)
    part.on_report(report)
