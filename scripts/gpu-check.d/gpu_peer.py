"""One rank of PyTorch, timed as ringside times itself. Its argument is the job, in JSON."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from training_peer import tuned

RANK = int(os.environ["RANK"])
RANKS = int(os.environ["WORLD_SIZE"])


def finish(device: Any) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def operation(name: str, size: int, device: Any) -> Callable[[], object]:
    """One collective on float32, whose larger buffer has size bytes."""
    send = torch.zeros(size // 4, device=device)
    recv = torch.zeros(size // 4, device=device)
    part = torch.zeros(size // 4 // RANKS, device=device)
    parts = list(recv.chunk(RANKS)) if RANK == 0 else None

    def sendrecv() -> None:
        ring = [dist.P2POp(dist.isend, send, (RANK + 1) % RANKS), dist.P2POp(dist.irecv, recv, (RANK - 1) % RANKS)]
        for work in dist.batch_isend_irecv(ring):
            work.wait()  # on a GPU this orders streams, and the host goes on

    operations: dict[str, Callable[[], object]] = {
        "all_reduce": lambda: dist.all_reduce(send),
        "all_gather": lambda: dist.all_gather_into_tensor(recv, part),
        "reduce_scatter": lambda: dist.reduce_scatter_tensor(part, send),
        "reduce": lambda: dist.reduce(send, 0),
        "broadcast": lambda: dist.broadcast(send, 0),
        "alltoall": lambda: dist.all_to_all_single(recv, send),
        "gather": lambda: dist.gather(part, parts, 0),
        "scatter": lambda: dist.scatter(part, parts, 0),
        "sendrecv": sendrecv,
    }
    return operations[name]


def collectives(job: Any, device: Any) -> Any:
    """Microseconds for one operation of each case: the mean of the ranks' times for a queue of them."""
    backend = "nccl" if device.type == "cuda" else "gloo"
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group(backend, init_method=f"file://{job['folder']}/store", rank=RANK, world_size=RANKS)
    times = []
    token = torch.zeros(1, device=device)
    for name, size in job["cases"]:
        run = operation(name, size, device)
        for _ in range(job["iters"]):
            run()
        dist.all_reduce(token)
        finish(device)
        start = time.perf_counter()
        for _ in range(job["iters"]):
            run()
        finish(device)
        times.append((time.perf_counter() - start) * 1e6 / job["iters"])
    total = torch.tensor(times, device=device)
    dist.all_reduce(total)
    means = (total / RANKS).tolist()
    dist.destroy_process_group()
    return means


def training(job: Any, device: Any) -> Any:
    """The seconds of every step of each case."""
    return [tuned(train, device)["seconds"] for train in job["cases"]]


def main() -> None:
    job = json.loads(sys.argv[1])
    device = torch.device("cpu")
    if job["device"] == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    answer = {"collectives": collectives, "training": training}[job["work"]](job, device)
    if RANK == 0:
        Path(job["folder"], "answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
