"""Reads PyTorch's flight recorders, which also see the calls that C++ makes. gloo and NCCL each have one."""

from __future__ import annotations

import functools
import itertools
import json
import operator
import re
from typing import Any, Dict

from . import devices
from .calls import Call, describe_shape
from .groups import Counter

DUMPS = {"gloo": "_dump_fr_trace_json", "nccl": "_dump_nccl_trace_json"}
# The collectives in which all members' inputs have one size.
EVEN = {"all_reduce", "all_gather", "broadcast", "gather", "reduce", "reduce_scatter"}
NAMES = {
    "_all_gather_base": "all_gather",
    "all_gather_single": "all_gather",
    "_reduce_scatter_base": "reduce_scatter",
    "reduce_scatter_single": "reduce_scatter",
    "all_reduce_barrier": "barrier",
}
DTYPES = {
    "Byte": "uint8",
    "Char": "int8",
    "Short": "int16",
    "Int": "int32",
    "Long": "int64",
    "Half": "float16",
    "Float": "float32",
    "Double": "float64",
}
# As in "send 0->1" and "recv 3<-0", with the ranks' places in the group.
TRANSFER = re.compile(r"(send|recv) \d+(?:->|<-)(\d+)")

Entry = Dict[str, Any]


class Recorder:
    def __init__(self, backend: str, dump: Any) -> None:
        self.backend = backend
        self.dump = dump
        # The last call that each group has enqueued and completed. Sends and receives blur these, so they only show change.
        self.status: list[tuple[int, int]] = []

    def read_status(self) -> None:
        """Takes some microseconds."""
        status = json.loads(self.dump(False, False)).get("pg_status") or {}
        self.status = [
            (int(s["last_enqueued_collective"]), int(s["last_completed_collective"])) for s in status.values()
        ]

    def is_on(self) -> bool:
        """A recorder of size 0 is off. With TORCH_NCCL_BLOCKING_WAIT it never learns what has completed."""
        return any(enqueued >= 0 for enqueued, _ in self.status)

    def seems_busy(self) -> bool:
        return any(enqueued != completed for enqueued, completed in self.status)

    def read_launches(self, counters: list[Counter]) -> dict[Counter, list[list[Entry]]]:
        """Returns each group's launches, oldest first. It takes tens of milliseconds.

        A launch is one entry, or those of a coalesced batch. Only its last entry says whether it has completed.
        """
        by_name = {counter.name: counter for counter in counters if counter.backend == self.backend}
        entries: dict[Counter, list[Entry]] = {counter: [] for counter in by_name.values()}
        with devices.select_used():  # NCCL's recorder asks about the entries' events.
            trace = self.dump(True, False)
        for entry in json.loads(trace).get("entries") or []:
            counter = by_name.get(entry["process_group"][0])
            if counter is not None:
                entries[counter].append(entry)
        numbers = operator.itemgetter("collective_seq_id", "p2p_seq_id")
        return {c: [list(batch) for _, batch in itertools.groupby(own, numbers)] for c, own in entries.items()}


def find(c10d: Any) -> list[Recorder]:
    return [Recorder(backend, getattr(c10d, dump)) for backend, dump in DUMPS.items() if hasattr(c10d, dump)]


def is_unfinished(launch: list[Entry]) -> bool:
    return not launch[-1]["retired"] and launch[-1]["state"] != "completed"


def calls_of(counter: Counter, launch: list[Entry]) -> list[Call]:
    transfers = [TRANSFER.search(entry["profiling_name"]) for entry in launch]
    if any(transfers):
        peers = [(match[1], int(match[2])) for match in transfers if match]
        return [Call(counter, name, peer=counter.ranks[peer]) for name, peer in peers if peer < len(counter.ranks)]
    entry = launch[-1]
    name = entry["profiling_name"].partition(":")[2]
    name = NAMES.get(name, name)
    return [Call(counter, name, entry["collective_seq_id"], shape_of(entry) if name in EVEN else "")]


def shape_of(entry: Entry) -> str:
    if len(entry["input_sizes"]) != 1:
        return ""
    dtype = entry["input_dtypes"][0]
    return describe_shape(functools.reduce(operator.mul, entry["input_sizes"][0], 1), DTYPES.get(dtype, dtype.lower()))
