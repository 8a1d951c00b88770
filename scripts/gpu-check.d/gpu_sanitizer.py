"""Runs the kernels under compute-sanitizer, which finds what the GPU lets pass: stray accesses, and races."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path
from typing import Any

from gpu_cluster import Cluster, Failure, Skip
from gpu_health import STAND_IN_SIZES, judged
from gpu_training import SMALL_BERT

# Between them, they use every kernel of training.
TRAININGS: list[dict[str, Any]] = [
    {"model": "bert", "config": SMALL_BERT, "batch_size": 3, "precision": "fp16", "optimizer": {"name": "lamb"}},
    {"model": "resnet18", "config": {"width": 4}, "batch_size": 2, "optimizer": {"name": "sgd"}},
    {"model": "repeated_mlp", "optimizer": {"name": "adamw"}},
]


def sanitize(cluster: Cluster, cuda: Path, tool: str) -> str:
    """Starts a worker whose ringside-cuda is a script that runs the real one under the sanitizer."""
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not sanitizer:
        raise Skip("compute-sanitizer is not on PATH")
    folder = cluster.folder / f"{tool}-programs"
    folder.mkdir()
    # NCCL and cuBLAS try calls that may fail, which is no error.
    flags = ["--tool", tool, "--report-api-errors", "no", "--log-file", str(folder / "%p.log")]
    script = f'#!/bin/sh\n[ "$1" != version ] || exit 0\nexec {shlex.join([sanitizer, *flags, str(cuda)])} "$@"\n'
    (folder / "ringside-cuda").write_text(script)
    (folder / "ringside-cuda").chmod(0o700)
    cluster.join(tool, {}, str(shutil.copy(cluster.ringside, folder)))  # a worker looks beside its own program first

    on_it = [f"hosts=[{tool}]"]
    for train in TRAININGS:
        cluster.succeed(cluster.submit({**train, "steps": 2}), 1, on_it)
    judged(cluster.run(["diagnose"], 1, [*on_it, *STAND_IN_SIZES]))

    logs = [log.read_text() for log in folder.glob("*.log")]
    summaries = [line for log in logs for line in log.splitlines() if "SUMMARY" in line]
    if len(summaries) <= len(TRAININGS):
        raise Failure(f"only {len(summaries)} processes ran to their end under the sanitizer")
    for log in logs:
        if any("SUMMARY" in line and " 0 errors" not in line.replace("(", " ") for line in log.splitlines()):
            raise Failure(log[:2000])
    return f"no error in {len(summaries)} processes"
