"""Counts the collectives of each process group, from the sequence numbers that PyTorch keeps."""

from __future__ import annotations

import hashlib
import sys
import weakref
from typing import Any

# Other backends have no sequence numbers.
COUNTED_BACKENDS = ("gloo", "nccl", "xccl")
# A script that makes groups without end must not make its reports grow.
MOST_COUNTERS = 64


class Counter:
    """One backend of one group. It holds neither, so that they end when they would without the probe."""

    def __init__(self, name: str, backend: str, device: Any, ranks: list[int]) -> None:
        self.name = name
        self.backend = backend
        self.device = device
        self.ranks = ranks
        # Groups of different ranks may have the same name.
        self.key = hashlib.blake2s(repr((name, backend, ranks)).encode(), digest_size=6).hexdigest()
        # How much of the sequence number is not collectives. Some versions count sends and receives in it.
        self.surplus = 0
        self.issued = 0
        self.destroyed = False
        # Whether this rank has sent or received on it. Only gloo's surplus is measured.
        self.has_transfers = False

    def sequence_number(self, group: Any) -> int:
        backend = group if self.device is None else group._get_backend(self.device)
        return int(backend._get_sequence_number_for_group())


_counters: weakref.WeakKeyDictionary[Any, list[Counter]] = weakref.WeakKeyDictionary()
_latest: list[Counter] = []


def c10d() -> Any:
    return sys.modules["torch.distributed.distributed_c10d"]


def table(name: str) -> Any:
    """Returns one of PyTorch's dictionaries by group. Before 2.0 they are variables of the module."""
    tables = getattr(c10d(), "_world", None)
    return getattr(c10d(), "_" + name) if tables is None else getattr(tables, name)


def counters_of(group: Any) -> list[Counter]:
    counters = _counters.get(group)
    if counters is not None:
        return counters
    ranks = table("pg_group_ranks").get(group)
    name = table("pg_names").get(group)
    if ranks is None or name is None:
        return []  # It is still being made, or was made without torch.distributed.
    members = sorted(ranks, key=ranks.get)
    backends = backends_of(group) if len(members) > 1 else {}
    counters = [Counter(name, backend, device, members) for backend, device in backends.items()]
    return _counters.setdefault(group, counters)


def backends_of(group: Any) -> dict[str, Any]:
    """Returns a device for each backend that can be counted. Before 2.0 a group is its one backend."""
    backends: dict[str, Any] = {}
    if hasattr(group, "_device_types"):
        for device in group._device_types:
            backend = group._get_backend(device)
            if hasattr(backend, "_get_sequence_number_for_group"):
                backends.setdefault(backend.name(), device)
    elif hasattr(group, "_get_sequence_number_for_group"):
        backends[str(table("pg_map")[group][0])] = None
    return {name: device for name, device in backends.items() if name in COUNTED_BACKENDS}


def read() -> list[Counter]:
    """Brings the counters up to date. Once all groups are destroyed, it returns their last counts."""
    global _latest
    current = []
    for group in list(table("pg_map"))[:MOST_COUNTERS]:
        for counter in counters_of(group):
            counter.issued = counter.sequence_number(group) - counter.surplus
            current.append(counter)
    if current:
        _latest = current
        return current
    for counter in _latest:
        counter.destroyed = True
    return _latest


def world() -> Any:
    """Returns the default group, or None."""
    if hasattr(c10d(), "_default_pg"):  # Before 1.8, WORLD only stands for it.
        return c10d()._default_pg
    return c10d().GroupMember.WORLD
