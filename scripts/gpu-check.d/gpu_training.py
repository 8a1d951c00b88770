"""Judges training on the GPU: against the CPU device, and against PyTorch's float64 answers."""

from __future__ import annotations

import json
import math
import struct
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gpu_cluster import Cluster, Failure, Skip

# What a float32 run must stay within. All are relative.
BOUNDS = {"loss": 1e-4, "grad_norm": 1e-3, "update": 2e-3, "gradient": 1e-4}

# With an eps that dwarfs any gradient, Adam's first step is -lr/eps times it.
PROBE_EPS = 2**30
PROBE_GAIN = 2**10

ACCUMULATE = "train.grad_accumulation=2"
TENSOR_PARALLEL = "train.tensor_parallel=2"
SMALL_BERT = {"vocab_size": 203, "hidden_size": 24, "num_attention_heads": 3, "max_position_embeddings": 21}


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
    before = read_tensors(start)
    after = read_tensors(end)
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
            got = cluster.series(run, name)
            want = self.series[name]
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
    passes = 2 if ACCUMULATE in settings else 1
    groups = ranks // 2 if TENSOR_PARALLEL in settings else ranks
    train["batch_size"] = train["batch_size"] * spec["nodes"] * spec["ranks_per_node"] // groups // passes
    train["init"] = str(folder / train["init"])
    train["data"]["path"] = str(folder / train["data"]["path"])
    init, grads, final = ((folder / f"{name}.safetensors").read_bytes() for name in ("init", "grads", "final"))
    answers = Answers(json.loads((folder / "expected.json").read_text()), init, final)
    errors = answers.errors(cluster, cluster.succeed(cluster.submit(train), ranks, settings))

    probe = {key: value for key, value in train.items() if key not in ("schedule", "max_grad_norm")}
    probe.update(steps=1, optimizer={"name": "adam", "eps": PROBE_EPS, "lr": PROBE_EPS * PROBE_GAIN})
    stepped = cluster.model(cluster.succeed(cluster.submit(probe), ranks, settings))
    return judge({**errors, "gradient": distance(moved(init, stepped, 1 / PROBE_GAIN), read_tensors(grads))})


def oracle_cases() -> Iterator[tuple[str, int, list[str]]]:
    """Each oracle at each stage of ZeRO, with and without recomputing; then the other ways to split it."""
    recompute = "train.activation_checkpointing=true"
    for name in ("mlp-adam", "bert-classifier-adam", "bert-lamb", "resnet18-sgd"):
        for stage in range(4):
            yield name, 2, [f"train.zero={stage}", "train.bucket_size=1K"]
            yield name, 2, [f"train.zero={stage}", recompute]
        if name == "resnet18-sgd":  # batch norm sees each rank's batch
            continue
        yield name, 1, ["train.zero=3"]
        yield name, 4, ["comm.hierarchical=true", "comm.group_size=2"]
        yield name, 2, ["train.zero=2", ACCUMULATE]
        yield name, 4, ["train.zero=3", *(["train.exchange_padding=true"] if name.startswith("bert") else [])]
        if name.startswith("bert"):
            yield name, 2, [TENSOR_PARALLEL]
            yield name, 4, [TENSOR_PARALLEL, "train.zero=1"]


def catch_fault(cluster: Cluster, fault: str, code: str, ranks: int) -> str:
    train = {"model": "repeated_mlp", "steps": 8, "inject": {"step": 5, "rank": 1, "fault": fault}}
    run = cluster.run(cluster.submit(train), ranks)
    cause = run["cause"] or {}
    if (cause.get("code"), cause.get("rank"), cause.get("step")) != (code, 1, 5):
        raise Failure(f"the run {run['state']}: {run['reason']}")
    return f"blamed rank 1, step 5, {cause['tensor']}"


def pass_parity(cluster: Cluster, train: dict[str, Any], ranks: int, precision: str) -> str:
    settings = ["kind=parity", "train.zero=3", "train.activation_checkpointing=true", f"train.precision={precision}"]
    checks = cluster.succeed(cluster.submit(train), ranks, settings)["checks"]
    return ", ".join(f"{c['name']} {c['detail'].split()[0]}" for c in checks if c["name"].endswith("error"))


def recover(cluster: Cluster) -> str:
    """Trains at fp16 from a loss scale that overflows."""
    train = {"model": "bert_classifier", "steps": 80, "zero": 3, "precision": "fp16", "optimizer": {"lr": 0.01}}
    run = cluster.succeed(cluster.submit({**train, "loss_scale": {"initial": 2**32}}), 2)
    loss = cluster.series(run, "loss")
    skipped = cluster.series(run, "skipped_steps")[-1]
    story = f"skipped {skipped:.0f} steps; the loss went from {loss[0]:.3f} to {loss[-1]:.3f}"
    if not (10 <= skipped <= 30 and loss[-1] < loss[0] / 2):
        raise Failure(story)
    return story


def resume(cluster: Cluster) -> str:
    train = {"model": "bert", "config": SMALL_BERT, "batch_size": 4, "steps": 8, "zero": 3, "precision": "bf16"}
    whole = cluster.succeed(cluster.submit(train), 2)
    train.update(checkpoint_every=3, inject={"step": 5, "rank": 1, "fault": "crash"})
    resumed = cluster.succeed(cluster.submit(train), 2, ["max_restarts=1"])
    if resumed["attempt"] != 2 or cluster.model(resumed) != cluster.model(whole):
        raise Failure(f"attempt {resumed['attempt']} did not end with the weights of a run that was left alone")
    return "a run that crashed and resumed agrees bit for bit with one that did not"


def training_checks(cluster: Cluster, stand_in: bool, capability: float) -> Iterator[tuple[str, Callable[[], str]]]:
    def in_bf16(check: Callable[[], str]) -> str:
        if capability < 8:
            raise Skip(f"bf16 needs compute capability 8.0, and a GPU here has {capability}")
        return check()

    yield "cpu repeated_mlp", partial(match_cpu, cluster, {"model": "repeated_mlp", "steps": 20})
    # Both devices drop the same elements, so this covers dropout, which the oracles don't have.
    bert = {"model": "bert", "config": SMALL_BERT, "batch_size": 3, "steps": 5, "optimizer": {"name": "adamw"}}
    yield "cpu bert", partial(match_cpu, cluster, bert)
    resnet = {"model": "resnet18", "config": {"width": 4 if stand_in else 64}}
    models: list[dict[str, Any]] = [{"model": "repeated_mlp"}, {"model": "bert_classifier"}, resnet]
    for train in models:
        for ranks, precision in ((1, "fp16"), (2, "fp16"), (4, "fp16"), (4, "fp32"), (2, "bf16")):
            title = f"parity {train['model']}, ranks={ranks}, {precision}"
            check = partial(pass_parity, cluster, train, ranks, precision)
            yield title, partial(in_bf16, check) if precision == "bf16" else check
    yield "fp16 recovery", partial(recover, cluster)
    yield "drill nan_grad", partial(catch_fault, cluster, "nan_grad", "nonfinite-gradient", 2)
    yield "drill bit_flip", partial(catch_fault, cluster, "bit_flip", "replica-divergence", 3)
    yield "drill crash", partial(in_bf16, partial(resume, cluster))
