"""Collects the values of each step, until the probe's thread appends them to the process's file."""

from __future__ import annotations

import collections
import json
import math
import os
from typing import Any

from . import paths

# It keeps a line far below the worker's bound.
MOST_RECORDS_IN_LINE = 2000
# Far more than a second's values. If the thread falls behind, the oldest go.
pending: collections.deque[tuple[str, int, dict[str, float]]] = collections.deque(maxlen=100_000)
# The ends of steps and the saves that go with the next line. Only the probe's thread uses it.
times: dict[str, list[dict[str, float]]] = {}
# With the pid, it tells this process's count of steps from those before a restart. A container may repeat a pid.
nonce = int.from_bytes(os.urandom(4), "big") >> 1


def record_own(step: int, values: dict[str, float]) -> None:
    """Adds to the rank's own series. Any thread may call it."""
    pending.append(("own", step, values))


def record_run(step: int, values: dict[str, float]) -> None:
    """Adds to the series of the whole run. Only one rank should call it."""
    pending.append(("run", step, values))


def record_times(ends: list[dict[str, float]], saves: list[dict[str, float]]) -> None:
    """Only the probe's thread calls it, just before it flushes."""
    if ends or saves:
        times.update(ends=ends, saves=saves)


def encode(value: float | None) -> Any:
    if value is None or math.isfinite(value):
        return value
    if math.isnan(value):
        return "NaN"
    return "+Inf" if value > 0 else "-Inf"


def flush(world_rank: int) -> None:
    """Appends all pending values. It raises if some were lost, so that the run can say so."""
    count = len(pending)
    for start in range(0, max(count, 1 if times else 0), MOST_RECORDS_IN_LINE):
        line = take_line(world_rank, min(count - start, MOST_RECORDS_IN_LINE))
        # The ranks of one launcher share the file, so a line is one write.
        with open(paths.steps, "ab", buffering=0) as file:
            if file.write(line) != len(line):
                raise OSError("the disk is full, so some steps' values were lost")
    if count == pending.maxlen:
        raise OverflowError("steps came faster than their values could be written, so some were lost")


def take_line(world_rank: int, count: int) -> bytes:
    columns: dict[str, dict[str, dict[int, float]]] = {"own": {}, "run": {}}
    steps = set()
    for _ in range(count):
        scope, step, values = pending.popleft()
        steps.add(step)
        for name, value in values.items():
            columns[scope].setdefault(name, {})[step] = value
    line: dict[str, Any] = {"world_rank": world_rank, "counter": nonce + os.getpid(), "steps": sorted(steps)}
    for scope, by_name in columns.items():
        line[scope] = {name: [encode(by_step.get(s)) for s in line["steps"]] for name, by_step in by_name.items()}
    line.update(times)
    times.clear()
    return json.dumps(line, separators=(",", ":")).encode() + b"\n"
