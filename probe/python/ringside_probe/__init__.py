"""Observes a PyTorch process from inside, for Ringside's worker. It judges nothing.

It must never change a result, raise, block, print, keep the process alive or make a GPU wait.
"""

from __future__ import annotations

import importlib

from . import parts, reporter

# Each is a module with a function install(part).
PARTS = ("steps", "collectives", "timing", "gradients", "profiler")


def start(after_import: parts.AfterImport) -> None:
    for name in PARTS:
        part = parts.Part(name, after_import)
        part.guard(install)(part)
    reporter.start()


def install(part: parts.Part) -> None:
    importlib.import_module(f"{__name__}.{part.name}").install(part)
