"""Sets our times beside PyTorch's, taken on the same GPUs."""

from __future__ import annotations

import json
import secrets
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gpu_cluster import Cluster, Failure, running
from training_cases import CASES, LARGE_CASES, REHEARSAL_CASES, milliseconds

# PyTorch has the first three only in place.
IN_PLACE = ["all_reduce", "reduce", "broadcast"]
COLLECTIVES = [*IN_PLACE, "all_gather", "reduce_scatter", "alltoall", "gather", "scatter", "sendrecv"]


def sweep(cluster: Cluster, ranks: int, flags: str) -> Any:
    run = cluster.succeed(["bench", *flags.split()], ranks)
    found = cluster.get(f"runs/{run['id']}/sweeps")["sweeps"][0]
    if found["transport"] != "nccl" or found["ranks"] != ranks or not found["rows"]:
        raise Failure(f"{len(found['rows'])} rows came from {found['ranks']} ranks over {found['transport']}")
    return found


class Comparison:
    """On the stand-in libraries it is a rehearsal: PyTorch runs on the CPU, and no figure is shown."""

    def __init__(self, cluster: Cluster, rehearsal: bool) -> None:
        self.cluster = cluster
        self.rehearsal = rehearsal

    def peer(self, ranks: int, **job: Any) -> Any:
        """Runs gpu_peer.py on each rank, and returns rank 0's answer."""
        folder = self.cluster.folder / f"peer-{secrets.token_hex(4)}"
        folder.mkdir()
        job.update(folder=str(folder), device="cpu" if self.rehearsal else "cuda")
        command = [sys.executable, "-B", str(Path(__file__).with_name("gpu_peer.py")), json.dumps(job)]
        with ExitStack() as stack:
            processes = [
                stack.enter_context(running(command, self.cluster.rank_env(rank, ranks), folder / f"{rank}.log"))
                for rank in range(ranks)
            ]
            while (codes := [process.poll() for process in processes]) != [0] * ranks:
                if any(codes):
                    rank = next(rank for rank, code in enumerate(codes) if code)
                    raise Failure(f"PyTorch failed:\n{(folder / f'{rank}.log').read_text()[-2000:]}")
                time.sleep(0.1)
        return json.loads((folder / "answer.json").read_text())

    def table(self, unit: str, rows: list[tuple[str, float, float]]) -> str:
        lines = [f"{'':28}{'ours, ' + unit:>14}{'PyTorch, ' + unit:>14}{'ratio':>8}"]
        for name, ours, theirs in rows:
            figures = f"{ours:14.1f}{theirs:14.1f}{ours / theirs:8.2f}"
            lines.append(f"{name:28}" + (f"{'-':>14}{'-':>14}{'-':>8}" if self.rehearsal else figures))
        slower = sum(ours > theirs for _, ours, theirs in rows)
        verdict = "rehearsed, with no figures" if self.rehearsal else f"ours is slower in {slower} of {len(rows)}"
        return "\n".join([verdict, *lines])

    def collectives(self, ranks: int) -> str:
        largest, iters = ("32K", 2) if self.rehearsal else ("32M", 100 if ranks <= len(self.cluster.gpus) else 10)
        flags = f"-b 1K -e {largest} -f 32 -n {iters} -w {iters} -c 0"
        ours = []
        for name in COLLECTIVES:
            half = "in_place" if name in IN_PLACE else "out_of_place"
            for row in sweep(self.cluster, ranks, f"{name} {flags}")["rows"]:
                ours.append((name, row["size"], row[half]["time_us"]))
        theirs = self.peer(ranks, work="collectives", iters=iters, cases=[case[:2] for case in ours])
        return self.table("µs", [(f"{name} {size} B", us, theirs[i]) for i, (name, size, us) in enumerate(ours)])

    def training(self) -> str:
        """One rank's step, beside that of PyTorch with fused attention and fused Adam."""
        cases, steps = (REHEARSAL_CASES, 1) if self.rehearsal else (CASES + LARGE_CASES, 50)
        trains = [case.train(self.cluster.folder / f"speed-{i}.safetensors", steps) for i, case in enumerate(cases)]
        ours = [self.cluster.series(self.cluster.succeed(self.cluster.submit(t), 1), "step_time") for t in trains]
        theirs = self.peer(1, work="training", cases=trains)
        return self.table("ms", [(c.name, milliseconds(ours[i]), milliseconds(theirs[i])) for i, c in enumerate(cases)])
