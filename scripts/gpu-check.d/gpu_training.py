"""Judges training on the GPU: against the CPU device, and against PyTorch's float64 answers."""

from __future__ import annotations

import json
import math
import struct
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_cluster import Cluster, Failure

# What a float32 run must stay within. All are relative.
BOUNDS = {"loss": 1e-4, "grad_norm": 1e-3, "update": 2e-3, "gradient": 1e-4}

# With an eps that dwarfs any gradient, Adam's first step is -lr/eps times it.
PROBE_EPS, PROBE_GAIN = 2**30, 2**10


def read_tensors(content: bytes) -> dict[str, list[float]]:
    """The floats of a safetensors file, less key.bias: its true gradient is zero, so it holds only noise."""
    (length,) = struct.unpack_from("<Q", content)
    tensors = {}
    for name, info in json.loads(content[8 : 8 + length]).items():
        if name != "__metadata__" and info["dtype"] in ("F32", "F64") and not name.endswith("key.bias"):
            start, end = (8 + length + offset for offset in info["data_offsets"])
            tensors[name] = list(array("f" if info["dtype"] == "F32" else "d", content[start:end]))
    return tensors


def moved(start: bytes, end: bytes, scale: float = 1) -> dict[str, list[float]]:
    """scale·(start - end), for each tensor of start."""
    before, after = read_tensors(start), read_tensors(end)
    for name, values in before.items():
        if len(after.get(name, [])) != len(values):
            raise Failure(f"the model has {len(after.get(name, []))} elements of {name}, and should have {len(values)}")
    return {name: [scale * (a - after[name][i]) for i, a in enumerate(values)] for name, values in before.items()}


def distance(got: dict[str, list[float]], want: dict[str, list[float]]) -> float:
    """‖got - want‖ / ‖want‖."""
    error = math.fsum((got[name][i] - w) ** 2 for name, values in want.items() for i, w in enumerate(values))
    return math.sqrt(error / math.fsum(w * w for values in want.values() for w in values))


def judge(errors: dict[str, float]) -> str:
    for name, error in errors.items():
        if not error < BOUNDS[name]:  # NaN is outside too
            raise Failure(f"the {name} error is {error:.3g}, and the bound {BOUNDS[name]:g}")
    return "errors: " + ", ".join(f"{name} {error:.1e}" for name, error in errors.items())


@dataclass
class Answers:
    """What a run should give."""

    series: dict[str, list[float]]
    init: bytes
    final: bytes

    def errors(self, cluster: Cluster, run: Any) -> dict[str, float]:
        errors = {}
        for name in ("loss", "grad_norm"):
            got, want = cluster.series(run, name), self.series[name]
            if len(got) != len(want) or not all(map(math.isfinite, got)):
                raise Failure(f"{name} should be {len(want)} finite points, and is {got}")
            errors[name] = max(abs(got[i] - w) / abs(w) for i, w in enumerate(want))
        errors["update"] = distance(moved(self.init, cluster.model(run)), moved(self.init, self.final))
        return errors


def match_cpu(cluster: Cluster, train: dict[str, Any]) -> str:
    """Trains on built-in data on the CPU device, and twice on the GPU."""
    untrained = cluster.succeed(cluster.submit(train), 2, ["train.steps=1", "train.optimizer.lr=0"], "cpu")
    cpu, first, second = (cluster.succeed(cluster.submit(train), 2, device=d) for d in ("cpu", "cuda", "cuda"))
    series = {name: cluster.series(cpu, name) for name in ("loss", "grad_norm")}
    verdict = judge(Answers(series, cluster.model(untrained), cluster.model(cpu)).errors(cluster, first))
    if cluster.model(first) != cluster.model(second):
        raise Failure("two runs on the GPU ended with different weights")
    return verdict + "; two runs agree bit for bit"


def match_oracle(cluster: Cluster, folder: Path, ranks: int, settings: list[str]) -> str:
    spec = json.loads((folder / "spec.json").read_text())
    train = spec["train"]
    train["batch_size"] = train["batch_size"] * spec["nodes"] * spec["ranks_per_node"] // ranks
    train["init"], train["data"]["path"] = str(folder / train["init"]), str(folder / train["data"]["path"])
    init, grads, final = ((folder / f"{name}.safetensors").read_bytes() for name in ("init", "grads", "final"))
    answers = Answers(json.loads((folder / "expected.json").read_text()), init, final)
    errors = answers.errors(cluster, cluster.succeed(cluster.submit(train), ranks, settings))

    probe = {key: value for key, value in train.items() if key not in ("schedule", "max_grad_norm")}
    probe.update(steps=1, optimizer={"name": "adam", "eps": PROBE_EPS, "lr": PROBE_EPS * PROBE_GAIN})
    stepped = cluster.model(cluster.succeed(cluster.submit(probe), ranks, settings))
    return judge({**errors, "gradient": distance(moved(init, stepped, 1 / PROBE_GAIN), read_tensors(grads))})


def catch_nan(cluster: Cluster) -> str:
    train = {"model": "repeated_mlp", "steps": 8, "inject": {"step": 5, "rank": 1, "fault": "nan_grad"}}
    run = cluster.run(cluster.submit(train), 2)
    cause = run["cause"] or {}
    if (cause.get("code"), cause.get("rank"), cause.get("step")) != ("nonfinite-gradient", 1, 5):
        raise Failure(f"the run {run['state']}: {run['reason']}")
    return f"blamed rank 1, step 5, {cause['tensor']}"
