#!/usr/bin/env python3
"""Runs one DDP script through the same seeded faults under Ringside and under `torchrun --max-restarts`.

It compares the final weights with an undisturbed run's, the time that each kind of fault costs, and the goodput that
Ringside reports with the script's own timestamps. Exits 1 if a target is missed.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import healing_faults
import healing_launchers
import peers
from healing_faults import DEAD, KINDS, STEP_SECONDS, Fault
from healing_launchers import Progress, Watched

T = TypeVar("T")

SAVE_EVERY = 20
LOST_TARGET = 0.5
RESTART_TARGET_SECONDS = 1
DEATH_TARGET_SECONDS = 20
GOODPUT_TARGET_POINTS = 2


@dataclass
class Trial:
    """What the script's log says of one run."""

    faults: list[Fault]
    first_ended: dict[int, float]  # when each step was first finished
    last_took: dict[int, float]  # how long its last execution took, which is the one that counts
    weights: str | None

    def lost_seconds(self, kind: str) -> float | None:
        """Returns how much longer than usual the stretches with such a fault took, or None if one never ended."""
        usual_step = statistics.quantiles(self.last_took.values(), n=10)[1]  # most steps may have been slow
        lost = 0.0
        for stretch in (fault.stretch for fault in self.faults if fault.kind == kind):
            if stretch[-1] not in self.first_ended:
                return None
            lost += self.first_ended[stretch[-1]] - self.first_ended[stretch[0] - 1] - len(stretch) * usual_step
        return lost


def read_trial(log: Path, faults: list[Fault]) -> Trial:
    trial = Trial(faults, {}, {}, None)
    for record in map(json.loads, log.read_text().splitlines()):
        if "weights" in record:
            trial.weights = record["weights"]
            continue
        trial.first_ended.setdefault(record["step"], record["ended"])
        trial.last_took[record["step"]] = record["ended"] - record["began"]
    return trial


@dataclass
class Bench:
    python: Path
    folder: Path
    steps: int

    def run(
        self,
        name: str,
        launch: Callable[[Path, list[str], Path, Progress], T],
        faults: list[Fault],
        step_seconds: float,
    ) -> tuple[Trial, T]:
        print(f"Running {name}", file=sys.stderr)
        folder = self.folder / name
        folder.mkdir(parents=True)
        log = folder / "steps.jsonl"
        script = [
            str(peers.HERE / "healing_workload.py"),
            f"--device={folder}/device",
            f"--log={log}",
            f"--steps={self.steps}",
        ]
        script += [f"--save-every={SAVE_EVERY}"]
        with healing_faults.device_service(folder / "device", faults, step_seconds):
            result = launch(self.python, script, folder, Progress(log))
        return read_trial(log, faults), result


def check(what: str, figure: str, met: bool) -> bool:
    print(f"{what:44}{figure:44}{'met' if met else 'MISSED'}")
    return met


def check_lost_time(ours: Trial, theirs: Trial, kinds: list[str]) -> bool:
    def show(seconds: float | None) -> str:
        return "never ended" if seconds is None else f"{seconds:.1f} s"

    print(f"{'Time lost':18}{'faults':>7}{'Ringside':>13}{'torchrun':>13}{'ratio':>7}")
    our_sum = 0.0
    their_sum = 0.0
    for kind in kinds:
        our_loss = ours.lost_seconds(kind)
        their_loss = theirs.lost_seconds(kind)
        ratio = ""
        if our_loss is not None and their_loss is not None:
            ratio = f"{our_loss / their_loss:.2f}"
            our_sum += our_loss
            their_sum += their_loss
        count = sum(fault.kind == kind for fault in ours.faults)
        print(f"{kind:18}{count:7}{show(our_loss):>13}{show(their_loss):>13}{ratio:>7}")
    if not theirs.weights:
        return check(
            "finishes, where torchrun does not", f"{our_sum:.1f} s to {their_sum:.1f} s until then", bool(ours.weights)
        )
    figure = f"{our_sum:.1f} s to {their_sum:.1f} s: {our_sum / their_sum:.2f}"
    return check(f"loses at most {LOST_TARGET} of torchrun's time", figure, our_sum <= LOST_TARGET * their_sum)


def check_restarts(faults: list[Fault], watched: Watched) -> bool:
    met = check(
        "one restart for each fault", f"{len(watched.restarts)} for {len(faults)}", len(watched.restarts) == len(faults)
    )
    for fault, restart, attempt in zip(faults, watched.restarts, watched.run["attempts"], strict=False):
        print(f"  {fault.kind} of rank {fault.rank}: {attempt['reason'][:150]}")
        if fault.kind == DEAD and fault.struck_at:
            took = restart.running_at - fault.struck_at
            met &= check("from a node's death to running", f"{took:.2f} s", took < DEATH_TARGET_SECONDS)
            continue
        took = restart.running_at - restart.verdict_at
        met &= check("from the verdict to running", f"{took:.2f} s", took < RESTART_TARGET_SECONDS)
    return met


def check_goodput(trial: Trial, watched: Watched) -> bool:
    run = watched.run
    total = datetime.fromisoformat(run["ended_at"]) - datetime.fromisoformat(run["started_at"])
    by_script = 100 * sum(trial.last_took.values()) / total.total_seconds()
    reported = 100 * run["goodput"]["ratio"]
    print(f"  seconds lost, as reported: {run['goodput']['lost_seconds']}")
    figure = f"{reported:.1f}%; by the script {by_script:.1f}%"
    return check("reported goodput", figure, abs(reported - by_script) <= GOODPUT_TARGET_POINTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=KINDS, action="append", help="plant only this kind of fault; may be repeated")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options = parser.parse_args()
    prefix = peers.prefix()
    peers.isolate()
    print(f"{peers.machine()}; PyTorch {peers.version(prefix, 'pytorch')} on gloo; seed {options.seed}")
    kinds = [kind for kind in KINDS if kind in (options.only or KINDS)]
    steps = healing_faults.plan(options.seed, kinds)[-1].stretch[-1]
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(prefix / "bin/python", (options.keep or Path(folder)).resolve(), steps)
        torchrun = healing_launchers.under_torchrun
        ringside = healing_launchers.under_ringside
        undisturbed, _ = bench.run("undisturbed", torchrun, [], 0)
        ours, watched = bench.run("ringside", ringside, healing_faults.plan(options.seed, kinds), STEP_SECONDS)
        if watched.run["state"] != "succeeded":
            sys.exit(f"The run is {watched.run['state']}: {watched.run['reason']}")
        met = check_restarts(ours.faults, watched)
        met &= check_goodput(ours, watched)
        theirs, _ = bench.run("torchrun", torchrun, healing_faults.plan(options.seed, kinds), STEP_SECONDS)
    figure = f"{str(ours.weights)[:12]}, {str(undisturbed.weights)[:12]}"
    met &= check(
        "the weights of an undisturbed run", figure, ours.weights is not None and ours.weights == undisturbed.weights
    )
    print(f"  torchrun's: {str(theirs.weights)[:12]}")
    met &= check_lost_time(ours, theirs, kinds)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
