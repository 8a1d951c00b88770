#!/usr/bin/env python3
"""Compares how fast runs start and finish with Slurm (Debian's slurm-wlm and munge; run as root). Exits 1 if a target is missed."""

import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import local_cluster
import peers
import slurm

STARTS = 40
JOBS = 200
ROUNDS = 3
STAMP = ["date", "+%s%N"]


def start_ms(command: Sequence[str | Path], env: dict[str, str]) -> float:
    """Returns the time from a command line to the later of its two ranks running."""
    time.sleep(0.1)  # as between a person's commands
    began = time.time_ns()
    first, second = (int(line.split()[-1]) for line in peers.output(command, env).splitlines())
    return (max(first, second) - began) / 1e6


def ringside_jobs(cluster: local_cluster.Cluster) -> float:
    api = cluster.connect()
    began = time.monotonic()
    for _ in range(JOBS):
        api.call("POST", "/api/v1/runs", b'{"kind": "command", "command": ["true"]}')
    while api.json("GET", "/api/v1/runs?state=queued,starting,running,stopping&limit=1")["runs"]:
        time.sleep(0.02)
    rate = JOBS / (time.monotonic() - began)
    if cluster.get("runs?state=failed")["runs"]:
        sys.exit("A run failed.")
    return rate


def slurm_jobs() -> float:
    began = time.monotonic()
    for _ in range(JOBS):
        peers.output(["sbatch", "--output=/dev/null", "--wrap=true"])
    while peers.output(["squeue", "-h"]):
        time.sleep(0.1)
    return JOBS / (time.monotonic() - began)


def main() -> None:
    peers.isolate()
    print(f"{peers.machine()}; {peers.output(['slurmctld', '-V']).strip()}")
    with (
        tempfile.TemporaryDirectory() as folder,
        slurm.up(Path(folder)),
        local_cluster.up(Path(folder), workers=2, slots=4) as cluster,
    ):
        run: list[str | Path] = [cluster.program, "run", "--nodes=2", "--", *STAMP]
        starts = [(start_ms(run, cluster.env()), start_ms(["srun", "-N2", *STAMP], {})) for _ in range(STARTS)]
        ours, theirs = (statistics.median(times) for times in zip(*starts, strict=True))
        met = peers.judge("start of 2 ranks", f"{ours:.1f} ms", f"srun {theirs:.1f} ms", theirs / ours, 1)
        ours = statistics.median(ringside_jobs(cluster) for _ in range(ROUNDS))
        theirs = slurm_jobs()
        met &= peers.judge(f"{JOBS} runs, 8 slots", f"{ours:.1f} a second", f"Slurm {theirs:.1f}", ours / theirs, 15)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
