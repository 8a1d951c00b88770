"""One rank of a plain DistributedDataParallel script, for the probe to observe. Its argument is the job, in JSON."""

from __future__ import annotations

import itertools
import json
import os
import statistics
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

JOB = json.loads(sys.argv[1])
ON_GPU = JOB["device"] == "cuda"
DEVICE = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if ON_GPU else torch.device("cpu")
WIDTH = 64
LAYERS = 50
CYCLES_PER_SECOND = 1.7e9  # roughly, on any recent GPU


def occupy(seconds: float) -> None:
    """Keeps the GPU busy, while the CPU goes on."""
    if ON_GPU:
        torch.cuda._sleep(int(seconds * CYCLES_PER_SECOND))
    else:
        time.sleep(seconds)


def stand_still() -> None:
    time.sleep(3600)


class Training:
    def __init__(self, layers: int = LAYERS) -> None:
        torch.manual_seed(0)
        layered = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(layers)))
        self.model = nn.parallel.DistributedDataParallel(layered.to(DEVICE))
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        torch.manual_seed(1 + dist.get_rank())

    def loss(self, factor: float = 1) -> Any:
        self.optimizer.zero_grad()
        return self.model(torch.randn(8, WIDTH, device=DEVICE) * factor).float().square().mean()

    def step(self, factor: float = 1, seconds: float = 0) -> Any:
        """factor scales the inputs, and seconds is added to the forward pass."""
        loss = self.loss(factor)
        if seconds:
            occupy(seconds)
        loss.backward()
        self.optimizer.step()
        return loss.detach()


def faulty() -> None:
    """Trains until it is stopped. Rank 1 has the job's fault, if there is one."""
    training = Training(layers=2)
    fault = JOB.get("fault") if dist.get_rank() == 1 else None
    for step in itertools.count(1):
        is_due = step == JOB.get("at")
        if fault == "hang" and is_due:
            stand_still()
        factor = float("nan") if fault == "nan" and is_due else 1
        loss = training.step(factor, seconds=0.15 if fault == "slow" else 0.1)
        if step % JOB.get("read_every", 1) == 0:
            loss.item()


def overflows() -> Any:
    """Trains at fp16 from a loss scale that overflows, and returns the last scale."""
    training = Training(layers=2)
    scaler = torch.cuda.amp.GradScaler(2.0**32) if ON_GPU else torch.amp.GradScaler("cpu", 2.0**32)
    for _ in range(60):
        occupy(0.05)
        with torch.autocast(DEVICE.type, torch.float16):
            loss = training.loss()
        scaler.scale(loss).backward()
        scaler.step(training.optimizer)
        scaler.update()
    return scaler.get_scale()


def losses() -> Any:
    training = Training()
    return [training.step().item().hex() for _ in range(40)]


def waits() -> Any:
    """Says where the CPU waited for the GPU during some steps, and whether it was ahead of a long kernel after them."""
    training = Training(layers=2)
    for _ in range(20):  # DistributedDataParallel itself waits in its first ten steps, to time them.
        training.step().item()
    if not ON_GPU:
        return {"places": [], "ahead": True, "detects": True}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        caught.clear()  # The mode announces that it is a prototype.
        occupy(6)
        finished = torch.cuda.Event()
        finished.record()
        for _ in range(5):
            loss = training.step()
            time.sleep(0.5)  # The probe's thread reports meanwhile.
        ahead = not finished.query()
        places = [f"{each.filename}:{each.lineno}" for each in caught if "synchroniz" in str(each.message)]
        caught.clear()
        loss.item()
        torch.cuda.set_sync_debug_mode("default")
        return {"places": places, "ahead": ahead, "detects": bool(caught)}


def pace() -> Any:
    """The median milliseconds of a step, less a sleep that fills it up to about 100."""
    training = Training()
    times = []
    for _ in range(JOB["steps"]):
        time.sleep(0.09)
        began = time.perf_counter()
        training.step().item()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times[len(times) // 5 :])


def main() -> None:
    if ON_GPU:
        torch.cuda.set_device(DEVICE)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("nccl" if ON_GPU else "gloo")
    works = {"faulty": faulty, "overflows": overflows, "losses": losses, "waits": waits, "pace": pace}
    answer = works[JOB["work"]]()
    if dist.get_rank() == 0:
        Path(os.environ["RINGSIDE_ARTIFACTS"], "answer.json").write_text(json.dumps(answer))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
