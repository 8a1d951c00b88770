"""Reports bus bandwidth, where NCCL has been asked to time its collectives. gloo gives no durations."""

from __future__ import annotations

import json
import math
import os
import sys
import time
from typing import Any

from . import devices, series
from .parts import Part

LEAST_PERIOD_SECONDS = 10.0
# Reading the flight recorder holds the GIL. It may take this share of the time.
BUDGET = 0.001
# The time of a smaller collective is mostly latency.
LEAST_BYTES = 1 << 20
ELEMENT_BYTES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "BFloat16": 2, "Byte": 1, "Char": 1}


def install(part: Part) -> None:
    timed = "1" in (os.environ.get("TORCH_NCCL_ENABLE_TIMING"), os.environ.get("NCCL_ENABLE_TIMING"))
    dump = getattr(sys.modules.get("torch._C._distributed_c10d"), "_dump_nccl_trace_json", None)
    if timed and dump is not None:
        part.on_report(Reader(dump).report)


class Reader:
    def __init__(self, dump: Any) -> None:
        self.dump = dump
        self.due = 0.0
        self.step = 0
        self.last_record = -1

    def report(self, state: dict[str, Any]) -> None:
        began = time.monotonic()
        if began < self.due or state.get("step", 0) == self.step:
            return
        self.step = state["step"]
        with devices.select_used():
            trace = json.loads(self.dump(True, False))
        entries = [e for e in trace.get("entries", []) if e.get("duration_ms") and e["record_id"] > self.last_record]
        self.last_record = max((entry["record_id"] for entry in entries), default=self.last_record)
        bandwidth = bus_bandwidth(entries, trace.get("pg_config", {}))
        if bandwidth is not None:
            series.record_own(self.step, {"busbw": float(f"{bandwidth:.3g}")})
        self.due = began + max(LEAST_PERIOD_SECONDS, (time.monotonic() - began) / BUDGET)


def bus_bandwidth(entries: list[dict[str, Any]], groups: dict[str, Any]) -> float | None:
    """Returns the GB/s of all large collectives together, as nccl-tests defines it."""
    moved = 0.0
    seconds = 0.0
    for entry in entries:
        ranks = groups.get(entry["process_group"][0], {}).get("ranks", "").count(",") + 1
        size = max(bytes_of(entry, "input"), bytes_of(entry, "output"))
        factor = bus_factor(entry["profiling_name"], ranks)
        if factor and size >= LEAST_BYTES:
            moved += factor * size
            seconds += entry["duration_ms"] / 1e3
    return moved / seconds / 1e9 if seconds else None


def bytes_of(entry: dict[str, Any], side: str) -> int:
    types = entry.get(f"{side}_dtypes") or [""]
    elements = sum(math.prod(shape) for shape in entry.get(f"{side}_sizes", []))
    return int(elements * ELEMENT_BYTES.get(types[0], 0))


def bus_factor(name: str, ranks: int) -> float:
    name = name.replace("_", "")
    if "allreduce" in name:
        return 2 * (ranks - 1) / ranks
    if "allgather" in name or "reducescatter" in name or "alltoall" in name:
        return (ranks - 1) / ranks
    return 0.0
