#!/usr/bin/env python3
"""Times a step of built-in training beside PyTorch's: one core, float32, the same rows.

Ours is a real run, submitted to `ringside up`. PyTorch runs twice: as usual, with Hugging Face's and torchvision's
models and its default Adam; and tuned, with fused attention, fused Adam and channels last. The three take turns.
Exits 1 if ours takes over 1.25 times the usual PyTorch's step.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import local_cluster
import peers

SHARED = peers.HERE.parent / "scripts" / "gpu-check.d"
sys.path.append(str(SHARED))
from training_cases import CASES, milliseconds

TARGET = 1.25


def ours(cluster: local_cluster.Cluster, folder: Path, train: dict[str, Any]) -> float:
    file = folder / "spec.json"
    file.write_text(json.dumps({"kind": "train", "device": "cpu", "train": train}))
    run = cluster.run("submit", file)
    points = cluster.get(f"runs/{run}/metrics?name=step_time")["series"][0]["points"]
    return milliseconds([seconds for _, seconds in points])


def theirs(prefix: Path, train: dict[str, Any]) -> tuple[float, float]:
    env = {"PYTHONPATH": str(SHARED), "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    command: list[str | Path] = [prefix / "bin/python", "-B", peers.HERE / "train_peer.py", json.dumps(train)]
    usual, tuned = json.loads(peers.output(command, env)).values()
    if usual["parameters"] != tuned["parameters"]:
        sys.exit(f"PyTorch's two models differ: {usual['parameters']} parameters and {tuned['parameters']}.")
    return milliseconds(usual["seconds"]), milliseconds(tuned["seconds"])


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=positive, default=20, help="timed in each turn (default: 20)")
    parser.add_argument("--turns", type=positive, default=3, help="the table has their median (default: 3)")
    options = parser.parse_args()
    prefix = peers.prefix()
    peers.isolate()
    print(f"{peers.machine()}; PyTorch {peers.version(prefix, 'pytorch')}")
    print(f"{'step, in ms':20}{'ours':>8}{'PyTorch':>10}{'ratio':>8}{'tuned':>10}{'ratio':>8}", flush=True)
    # Everything shares one core, so ours gains nothing from reading ahead, and pays for its server and worker.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    worst = 0.0
    with tempfile.TemporaryDirectory() as name, local_cluster.up(Path(name), workers=1, slots=1) as cluster:
        folder = Path(name)
        for case in CASES:
            train = case.train(folder / "data.safetensors", options.steps)
            turns = [(ours(cluster, folder, train), *theirs(prefix, train)) for _ in range(options.turns)]
            we, usual, tuned = (statistics.median(turn[side] for turn in turns) for side in range(3))
            print(f"{case.name:20}{we:8.1f}{usual:10.1f}{we / usual:8.2f}{tuned:10.1f}{we / tuned:8.2f}", flush=True)
            worst = max(worst, we / usual)
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
