"""Sums up a rank's latest steps as a wire.Pace, from which the server finds stragglers."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

from .clocks import Split

MOST_STEPS = 2048
# A rank's first steps, after the one in which PyTorch still warms up, are what a pipeline stage is compared with.
FIRST_STEPS = 12


class Window(NamedTuple):
    """The latest steps: as few as reach both lengths."""

    steps: int
    seconds: float
    # The share of steps that lie below its low bound, and the share above its high one. In each window, ranks that are
    # alike have bounds that fail to overlap about once in a hundred million times, or less.
    outliers: float


SHORT = Window(24, 3.0, 1 / 12)
MEDIUM = Window(64, 8.0, 1 / 4)
LONG = Window(128, 60.0, 1 / 4)


class History:
    def __init__(self) -> None:
        self.latest: collections.deque[Split] = collections.deque(maxlen=MOST_STEPS)
        self.first: list[Split] = []

    def add(self, split: Split) -> None:
        self.latest.append(split)
        if len(self.first) <= FIRST_STEPS:
            self.first.append(split)

    def summarize(self, role: str) -> dict[str, Any] | None:
        splits = list(self.latest)
        if not splits:
            return None
        short = cut(splits, SHORT)
        recent = short or splits
        pace: dict[str, Any] = {
            "role": role,
            "steps": len(recent),
            "step_time": median([split.step_time for split in recent]),
            "comm_wait": median([split.comm_wait or 0.0 for split in recent]),
            "data_wait": median([split.data_wait for split in recent]),
            "between": median([split.between for split in recent]),
            "run_delay": median([split.run_delay for split in recent]),
        }
        if not short:
            return pace
        pace["data_percent"] = data_percent(short)
        pace["short"] = spread([own_work(split) for split in short], SHORT.outliers)
        pace["medium"] = spread([own_work(split) for split in cut(splits, MEDIUM)], MEDIUM.outliers)
        # A busy machine takes the CPU from one rank or another for seconds. Only a minute of that is a fault.
        pace["long"] = spread([own_work(split) + split.run_delay for split in cut(splits, LONG)], LONG.outliers)
        if role:
            first = self.first[1:]
            pace["first"] = {
                "work": spread([own_work(split) for split in first], 1 / 6),
                "step_time": median([split.step_time for split in first]),
                "data_wait": median([split.data_wait for split in first]),
                "between": median([split.between for split in first]),
            }
        return pace


def cut(splits: list[Split], window: Window) -> list[Split]:
    """Returns the window's steps, or none if it is not yet full."""
    began_by = splits[-1].ended_at - window.seconds
    for start in range(len(splits) - window.steps, -1, -1):
        if splits[start].ended_at - splits[start].step_time <= began_by:
            return splits[start:]
    return []


def own_work(split: Split) -> float:
    return max(split.step_time - (split.comm_wait or 0.0) - split.run_delay, 0.0)


def median(values: list[float]) -> float:
    return round(sorted(values)[len(values) // 2], 6)


def spread(values: list[float], outliers: float) -> dict[str, Any] | None:
    if not values:
        return None
    values.sort()
    left_out = int(len(values) * outliers + 1e-9)
    return {
        "steps": len(values),
        "low": round(values[left_out], 6),
        "median": round(values[len(values) // 2], 6),
        "high": round(values[-1 - left_out], 6),
    }


def data_percent(splits: list[Split]) -> int:
    """Divides totals, since a loader's workers deliver in bursts. It leaves out the two longest waits."""
    usual = sorted(splits, key=lambda split: split.data_wait)[:-2]
    total = sum(split.step_time - split.run_delay for split in usual)
    return int(100 * sum(split.data_wait for split in usual) / total) if total else 0
