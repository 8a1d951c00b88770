"""Observes a PyTorch process from inside, for Ringside's worker. It judges nothing.

It must never change a result, raise, block, print, keep the process alive or make a GPU wait.
"""

from __future__ import annotations

import importlib
import os
import sys

from . import forks, parts, reporter

# Each is a module with a function install(part). logged comes last, to write what the loggers leave at exit.
PARTS = (
    "steps",
    "collectives",
    "timing",
    "gradients",
    "profiler",
    "progress",
    "wandb",
    "mlflow",
    "trainer",
    "lightning",
    "logged",
)


def start(after_import: parts.AfterImport) -> None:
    size_old_flight_recorder()
    try:
        for name in PARTS:
            part = parts.Part(name, after_import)
            part.guard(install)(part)
        forks.install()
        reporter.start()
    except Exception:
        parts.turn_all_off()  # Nothing would take what they collect.
        raise


def install(part: parts.Part) -> None:
    importlib.import_module(f"{__name__}.{part.name}").install(part)


def size_old_flight_recorder() -> None:
    """Sets the variable that older releases read. The worker cannot, since newer ones print that it is deprecated."""
    c10d = sys.modules.get("torch._C._distributed_c10d")
    size = os.environ.get("TORCH_FR_BUFFER_SIZE")
    if size and hasattr(c10d, "_dump_nccl_trace") and not hasattr(c10d, "_dump_fr_trace"):
        os.environ.setdefault("TORCH_NCCL_TRACE_BUFFER_SIZE", size)
