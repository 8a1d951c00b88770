"""Tells the worker which process this is, and which rank its variables make it."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import paths, signals


def of_process() -> dict[str, Any]:
    """Returns what finds this process from outside its container."""
    identity: dict[str, Any] = {"pid": os.getpid()}
    with signals.suppress(OSError):
        identity["start"] = int(paths.stat_fields("self")[22])
        identity["pid_namespace"] = os.readlink("/proc/self/ns/pid")
    number = paths.steps.rpartition("-")[2]
    if number.isdecimal():
        identity["started_by"] = int(number)
    return identity


def of_rank() -> dict[str, Any]:
    """Returns the world rank by the process's variables, and whether they are meant for this process.

    A launcher that sets no RANK passes on its own, which numbers the node. TORCHELASTIC_RUN_ID is then missing.
    """
    rank = os.environ.get("RANK", "")
    expected = "TORCHELASTIC_RUN_ID" in os.environ
    if not rank:
        rank = os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ.get("PMI_RANK", "")
        expected = True
    if not rank:  # A task of srun.
        rank = os.environ.get("RINGSIDE_TASK_RANK", "")
    expected = expected or rank == os.environ.get("RINGSIDE_TASK_RANK")
    if not rank.isdecimal():
        return {"world_rank": 0}
    return {"world_rank": int(rank), "expected": expected}


def is_data_loader() -> bool:
    return getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None) is not None
