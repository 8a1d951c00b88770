"""Checks what the probe sees in a PyTorch script on NCCL, and that it leaves the script alone."""

from __future__ import annotations

import gzip
import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from gpu_cluster import Cluster, Failure, Skip

# As probe_subject.py plants it.
FAULTY_RANK = 1
FAULTY_STEP = 15
MOST_MILLISECONDS = 1  # of a 100 ms step


def describe(causes: list[Any]) -> str:
    return "; ".join(f"{cause['code']} on rank {cause['world_rank']}: {cause['evidence']}" for cause in causes)


class Probe:
    """On the stand-in libraries it is a rehearsal: PyTorch runs on the CPU, over gloo."""

    def __init__(self, cluster: Cluster, rehearsal: bool) -> None:
        self.cluster = cluster
        self.rehearsal = rehearsal

    def checks(self) -> Iterator[tuple[str, Callable[[], str]]]:
        checks: list[tuple[str, Callable[[], str]]] = [
            ("hang", partial(self.hang, read_every=1)),
            ("hang, with the CPU ahead", partial(self.hang, read_every=10)),
            ("straggler", self.straggler),
            ("nan", self.nan),
            ("fp16 overflow", self.overflow),
            ("losses", self.losses),
            ("waits", self.waits),
            ("cost", self.cost),
            ("profile", self.profile),
        ]
        for name, check in checks:
            yield f"probe {name}", partial(self.labelled, check)

    def labelled(self, check: Callable[[], str]) -> str:
        return f"rehearsed on gloo: {check()}" if self.rehearsal else check()

    def submit(self, job: dict[str, Any], **keys: Any) -> list[str]:
        """The command that submits probe_subject.py."""
        argument = json.dumps({**job, "device": "cpu" if self.rehearsal else "cuda"})
        command = [sys.executable, "-B", str(Path(__file__).with_name("probe_subject.py")), argument]
        file = self.cluster.folder / "spec.json"
        file.write_text(json.dumps({"kind": "command", "command": command, **keys}))
        return ["submit", str(file)]

    def finish(self, ranks: int, job: dict[str, Any], probe: bool = True) -> Any:
        """Returns the answer of a job that must succeed with no warning, and with the probe's series only if it is on."""
        run = self.cluster.succeed(self.submit(job, probe=probe), ranks, built_in=False)
        if run["warnings"]:
            raise Failure(f"a healthy run got {describe(run['warnings'])}")
        norms = self.cluster.series(run, "grad_norm")
        if any(math.isfinite(norm) for norm in norms) != probe:
            raise Failure(f"with probe: {json.dumps(probe)}, the gradient norms are {norms}")
        return json.loads(self.cluster.read(f"runs/{run['id']}/artifacts/answer.json"))

    @contextmanager
    def training(self, ranks: int, **job: Any) -> Iterator[Any]:
        """Keeps a job running for the length of the block."""
        submit = [*self.submit({"work": "faulty", **job}), "--detach"]
        run = self.cluster.run(submit, ranks, built_in=False)
        try:
            yield run
        finally:
            self.cluster.cancel_all()

    def running(self, run: Any) -> Any:
        """Returns the run as it is after a moment."""
        time.sleep(0.2)
        run = self.cluster.get(f"runs/{run['id']}")
        if run["ended_at"]:
            raise Failure(f"the run {run['state']}: {run['reason']}")
        return run

    def named(self, run: Any, code: str) -> Any:
        """Waits for the run's first warning, which must have this code and name the faulty rank."""
        while not run["warnings"]:
            run = self.running(run)
        warning = run["warnings"][0]
        if (warning["code"], warning["world_rank"]) != (code, FAULTY_RANK):
            raise Failure(f"rank {FAULTY_RANK} should have got {code}, and the run got {describe(run['warnings'])}")
        return warning

    def hang(self, read_every: int) -> str:
        """A script that seldom reads its loss queues several steps' collectives before it waits."""
        with self.training(3, fault="hang", at=FAULTY_STEP, read_every=read_every) as run:
            warning = self.named(run, "hang")
            smallest = self.cluster.get(f"runs/{run['id']}/stacks")["stacks"][0]
        if "stand_still" not in warning["evidence"]:
            raise Failure(f"the evidence lacks the rank's function, stand_still: {warning['evidence']}")
        if smallest["world_ranks"] != [FAULTY_RANK] or smallest["frames"][0]["function"] != "stand_still":
            raise Failure(f"the first group of stacks is {json.dumps(smallest)}")
        return str(warning["evidence"])

    def straggler(self) -> str:
        """The extra time is the GPU's, which the CPU's clock does not show."""
        gpus = len(self.cluster.gpus)
        if gpus < 2:
            raise Skip("it needs 2 GPUs, since ranks that share one slow each other, and there is 1")
        with self.training(min(gpus, 4), fault="slow", read_every=10) as run:
            return str(self.named(run, "straggler")["evidence"])

    def nan(self) -> str:
        with self.training(3, fault="nan", at=FAULTY_STEP) as run:
            warning = self.named(run, "nonfinite-gradient")
        if warning.get("step") != FAULTY_STEP or not warning.get("tensor"):
            raise Failure(f"it should name step {FAULTY_STEP} and a parameter: {json.dumps(warning)}")
        return f"blamed rank {FAULTY_RANK}, step {FAULTY_STEP}, {warning['tensor']}"

    def overflow(self) -> str:
        scale = self.finish(2, {"work": "overflows"})
        if scale >= 2**32:
            raise Failure("no gradient overflowed, so this shows nothing")
        return f"{32 - math.log2(scale):.0f} overflows raised no warning"

    def losses(self) -> str:
        probed = self.finish(2, {"work": "losses"})
        plain = self.finish(2, {"work": "losses"}, probe=False)
        if probed != plain:
            raise Failure(f"the losses are {probed} with the probe, and {plain} without")
        return f"{len(probed)} losses agree bit for bit with those of probe: false"

    def own_gpus(self) -> int:
        """The ranks of a check that times them, each of which needs a GPU of its own."""
        return min(len(self.cluster.gpus), 2)

    def waits(self) -> str:
        probed = self.finish(self.own_gpus(), {"work": "waits"})
        if not probed["detects"]:
            raise Failure("torch.cuda.set_sync_debug_mode missed a wait that the script made on purpose")
        if probed["ahead"] and not probed["places"]:
            if self.rehearsal:
                return "nothing to wait for"
            return "the CPU stayed ahead, and sync debug mode found no wait"
        plain = self.finish(self.own_gpus(), {"work": "waits"}, probe=False)
        raise Failure(f"the CPU waited for the GPU: {json.dumps(probed)}; with probe: false, {json.dumps(plain)}")

    def cost(self) -> str:
        job = {"work": "pace", "steps": 10 if self.rehearsal else 150}
        plain = self.finish(self.own_gpus(), job, probe=False)
        probed = self.finish(self.own_gpus(), job)
        if self.rehearsal:
            return "no figures"
        story = f"a step's work takes {probed:.2f} ms, and {plain:.2f} ms with probe: false"
        if probed - plain > MOST_MILLISECONDS:
            raise Failure(f"{story}; the probe may add {MOST_MILLISECONDS} ms")
        return story

    def profile(self) -> str:
        with self.training(2) as run:
            while not self.cluster.series(run, "grad_norm"):
                self.running(run)
            profile = self.cluster.command(["profile", run["id"], "--steps", "3", "--world-rank", "1", "--json"])
            (trace,) = profile["traces"]
            if trace.get("error"):
                raise Failure(trace["error"])
            name = trace["artifact"]
            data = self.cluster.read(f"runs/{run['id']}/artifacts/{name}")
            warnings = self.running(run)["warnings"]
        events = json.loads(gzip.decompress(data) if name.endswith(".gz") else data)["traceEvents"]
        category = "cpu_op" if self.rehearsal else "kernel"
        found = sum(event.get("cat") == category for event in events)
        if not found:
            raise Failure(f"none of the trace's {len(events)} events is a {category}")
        if warnings:
            raise Failure(f"the profile brought the run {describe(warnings)}")
        return f"{name} has {found} events of the category {category}"
