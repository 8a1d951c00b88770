"""Logs with the real SummaryWriter, and saves the series that it should give.

It logs half of its steps, waits for the file that its argument names, logs the rest and exits at once.
"""

import json
import os
import sys
import time
from collections import defaultdict

import torch
from tensorboard.summary import Writer
from torch.utils.tensorboard import SummaryWriter

STEPS = 20

computed: dict[str, list[tuple[int, float]]] = defaultdict(list)
shared = os.environ["RINGSIDE_RUN_DIR"]
writer = SummaryWriter()
splits = {
    "train": SummaryWriter(f"{shared}/fit/20240101-120000/train"),
    "validation": Writer(f"{shared}/fit/20240101-120000/validation"),  # It writes tensors, as TensorFlow 2 does.
}
weight = torch.tensor(3.0, requires_grad=True)


def train(step: int) -> None:
    loss = (weight - 1) ** 2
    (gradient,) = torch.autograd.grad(loss, weight)
    weight.data -= 0.1 * gradient
    writer.add_scalar("Loss/train", loss, step)
    writer.add_scalar("weight", weight, step, new_style=True)
    writer.add_scalar("tokens", 2**40 + step, step, new_style=True, double_precision=True)
    writer.add_scalars("reward/mean", {"easy": step / 3, "hard": -step / 7}, step)
    splits["train"].add_scalar("accuracy", step / STEPS, step)
    splits["validation"].add_scalar("accuracy", step / STEPS / 2, step)
    values = {
        "Loss/train": loss.item(),
        "loss": loss.item(),
        "weight": weight.item(),
        "tokens": 2**40 + step,
        "reward/mean/easy": step / 3,
        "reward/mean/hard": -step / 7,
        "train/accuracy": step / STEPS,
        "validation/accuracy": step / STEPS / 2,
    }
    for name, value in values.items():
        computed[name].append((step, value))


writer.add_text("notes", "1.5")
writer.add_histogram("weights", torch.randn(100), 0)
writer.add_audio("sample", torch.rand(1, 100_000), 0)
for step in range(STEPS // 2):
    train(step)
writer.flush()
while not os.path.exists(sys.argv[1]):
    time.sleep(0.02)
for step in range(STEPS // 2, STEPS):
    train(step)
writer.add_hparams({"rate": 0.1}, {"best": 0.25})
computed["best"].append((0, 0.25))

with open(f"{shared}/computed.json", "w") as file:
    json.dump(computed, file)
for each in (writer, *splits.values()):
    each.close()
os._exit(0)
