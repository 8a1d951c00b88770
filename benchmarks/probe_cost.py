#!/usr/bin/env python3
"""Times what the probe adds to a 100 ms step of DDP, and to the start of a Python that never imports torch.

A run with the probe and one with `probe: false` are alive together on `ringside up`, and take turns of about a second,
so that both meet the same noise. The time inside the probe's hooks and thread is also measured directly.
Exits 1 if a target is missed.
"""

import argparse
import json
import socket
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import local_cluster
import peers

STEP_MS = 100
STEP_TARGET_PERCENT = 1
START_TARGET_MS = 20
RANKS = 2
TURN_STEPS = 10
STARTS = 20
PATIENCE_SECONDS = 120


class Job:
    """A live run of probe_workload.py, whose ranks do as they are told."""

    def __init__(self, connections: list[socket.socket]) -> None:
        self.ranks = [connection.makefile("rw") for connection in connections]

    def ask(self, *order: Any) -> list[Any]:
        for rank in self.ranks:
            print(json.dumps(order), file=rank, flush=True)
        return [json.loads(rank.readline()) for rank in self.ranks]

    def step_ms(self, rows: int, steps: int = TURN_STEPS) -> float:
        return statistics.mean(self.ask("train", rows, steps))  # type: ignore[no-any-return]

    def close(self) -> None:
        for rank in self.ranks:
            rank.close()


@contextmanager
def start(cluster: local_cluster.Cluster, python: Path, probe: bool) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener, ExitStack() as stack:
        listener.bind(f"{folder}/socket")
        listener.listen()
        listener.settimeout(PATIENCE_SECONDS)
        command = [str(python), str(peers.HERE / "probe_workload.py"), f"{folder}/socket"]
        env = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        spec = {"kind": "command", "command": command, "nodes": RANKS, "env": env, "probe": probe}
        run = cluster.connect().json("POST", "/api/v1/runs", json.dumps(spec).encode())["id"]
        job = Job([stack.enter_context(listener.accept()[0]) for _ in range(RANKS)])
        stack.callback(job.close)
        if job.ask("is_probed") != [probe] * RANKS:
            sys.exit(f"The ranks of a run with probe: {probe} disagree about having one.")
        yield job
        if probe:
            check_probe_worked(cluster, run)


def check_probe_worked(cluster: local_cluster.Cluster, run: str) -> None:
    """A probe that has turned off costs nothing."""
    routes = (f"runs/{run}/metrics?rank={rank}" for rank in (-1, 0))
    names = {series["name"] for route in routes for series in cluster.get(route)["series"]}
    if missing := {"grad_norm", "step_time", "comm_wait"} - names:
        sys.exit(f"The probe did not report {sorted(missing)}.")
    for warning in cluster.get(f"runs/{run}").get("warnings") or []:
        if warning["code"] == "probe-off":
            sys.exit(warning["evidence"])


def calibrate(job: Job) -> int:
    """Returns the batch size that makes a step take STEP_MS."""
    rows = 8
    job.step_ms(rows, 3)
    for _ in range(3):
        rows = max(1, round(rows * STEP_MS / job.step_ms(rows, 5)))
    return rows


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=int, default=3, help="of runs, since equal ones differ a little (default: 3)")
    parser.add_argument("--turns", type=int, default=12, help="of each run (default: 12)")
    options = parser.parse_args()
    prefix = peers.prefix()
    python = prefix / "bin/python"
    peers.isolate()
    print(f"{peers.machine()}; PyTorch {peers.version(prefix, 'pytorch')}", flush=True)

    rows = 0
    turns: list[tuple[float, float]] = []
    starts: list[tuple[float, float]] = []
    inside: list[dict[str, float]] = []
    with tempfile.TemporaryDirectory() as folder, local_cluster.up(Path(folder), workers=RANKS, slots=4) as cluster:
        for _ in range(options.pairs):
            with start(cluster, python, probe=True) as probed, start(cluster, python, probe=False) as bare:
                rows = rows or calibrate(bare)
                for job in (probed, bare):
                    job.step_ms(rows, 3)
                for turn in range(options.turns):
                    order = (probed, bare) if turn % 2 else (bare, probed)
                    times = {job: job.step_ms(rows) for job in order}
                    turns.append((times[probed], times[bare]))
                starts.append((max(probed.ask("start_python", STARTS)), max(bare.ask("start_python", STARTS))))
                # Rank 0 does the most, since it reports the run's series.
                inside.append(max(probed.ask("train_timing_probe", rows, 3 * TURN_STEPS), key=lambda ms: ms["hooks"]))

    with_ms, without_ms = (statistics.median(side) for side in zip(*turns, strict=True))
    added = [100 * (probed_ms / bare_ms - 1) for probed_ms, bare_ms in turns]
    percent = statistics.median(added)
    low, _, high = statistics.quantiles(added)
    error = 1.57 * (high - low) / len(added) ** 0.5  # the median's 95% interval
    print(f"step, {len(turns)} turns each   {with_ms:7.2f} ms with the probe, {without_ms:7.2f} ms without", end=": ")
    print(f"{percent:+.2f}% ± {error:.2f}, target {STEP_TARGET_PERCENT}% {verdict(percent <= STEP_TARGET_PERCENT)}")

    hooks, thread = (statistics.median(ms[name] for ms in inside) for name in ("hooks", "thread"))
    direct = 100 * (hooks + thread) / STEP_MS
    print(f"CPU time in each step {hooks:7.2f} ms in the hooks,   {thread:7.2f} ms in the thread", end=": ")
    print(f"{direct:.2f}% of {STEP_MS} ms, target {STEP_TARGET_PERCENT}% {verdict(direct <= STEP_TARGET_PERCENT)}")

    with_ms, without_ms = (statistics.median(side) for side in zip(*starts, strict=True))
    start_ms = with_ms - without_ms
    print(f"start of Python       {with_ms:7.2f} ms with the probe, {without_ms:7.2f} ms without", end=": ")
    print(f"{start_ms:+.2f} ms, target {START_TARGET_MS} ms {verdict(start_ms <= START_TARGET_MS)}")
    return int(max(percent, direct) > STEP_TARGET_PERCENT or start_ms > START_TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
