"""Hangs one rank in several kinds of training on gloo, one after the other, and then fails in one of several ways.

    hangs.py FOLDER JOB...

A job is cases with commas between them, which one set of ranks runs. A rank hangs until FOLDER has a file with the
case's name. The ranks are forks, so that torch is imported once. At the end this process waits for a rank that
never starts.
"""

from __future__ import annotations

import datetime
import gc
import importlib.util
import os
import pathlib
import sys
import threading
import time
from typing import Any

import torch
import torch.distributed as dist
from ringside_probe import collectives, reporter

RANKS = 4
CULPRIT = 2
FOLDER = pathlib.Path(sys.argv[1])
JOBS = sys.argv[2:]

reporter.PERIOD_SECONDS = 0.1
collectives.STANDSTILL_SECONDS = 0.15


def hang(case: str) -> None:
    if int(os.environ["RANK"]) != CULPRIT:
        return
    (FOLDER / f"in-{case}").touch()
    while not (FOLDER / case).exists():
        time.sleep(0.02)


class Block(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up = torch.nn.Linear(4, 4)
        self.down = torch.nn.Linear(4, 4)
        self.hangs_in = ""

    def forward(self, x: Any) -> Any:
        if self.hangs_in:
            hang(self.hangs_in)
        return self.down(self.up(x))


def train(case: str, model: Any, block: Block) -> None:
    for step in range(3):
        block.hangs_in = case if step == 2 else ""
        model(torch.ones(4, 4)).sum().backward()


def plain() -> None:
    if hasattr(dist, "monitored_barrier"):
        dist.monitored_barrier()
    if dist.get_rank() < 2:  # These must not count as collectives.
        [dist.send, dist.recv][dist.get_rank()](torch.ones(1), 1 - dist.get_rank())
    hang("plain")
    dist.all_reduce(torch.ones(5))


def every_call() -> None:
    """Fails unless the wrappers and the flight recorder describe each call alike, since the verdict compares the two."""
    from ringside_probe import calls, groups, recorder

    seen: list[Any] = []
    calls.LastCallFile.write = lambda self, call: seen.append(call.report())  # type: ignore[method-assign]
    small, large = torch.ones(3, 2), torch.ones(12, 2)
    parts = [small.clone() for _ in range(RANKS)]
    dist.all_reduce(small.half())
    dist.all_reduce(small.to_sparse())
    dist.broadcast(small.long(), 0)
    dist.reduce(small.bfloat16(), 0)
    dist.all_gather(parts, small)
    dist.all_gather_into_tensor(large, small)
    dist.reduce_scatter_tensor(small, large)
    dist.gather(small, parts if dist.get_rank() == 0 else None)
    dist.scatter(small, parts if dist.get_rank() == 0 else None)
    dist.all_to_all_single(large, large.clone())
    dist.barrier()
    (source,) = (each for each in recorder.find(torch._C._distributed_c10d) if each.backend == "gloo")
    recorded = [
        call.report()
        for counter, launches in source.read_launches(groups.read()).items()
        for launch in launches[-len(seen) :]
        for call in recorder.calls_of(counter, launch)
    ]
    assert len(seen) == 11 and seen == recorded, f"{seen} != {recorded}"


def chain() -> None:
    """Each rank waits for the next, and the last one for the culprit."""
    order = [CULPRIT, 3, 0, 1]
    place = order.index(dist.get_rank())
    hang("chain")
    if place > 0:
        dist.recv(torch.ones(1), order[place - 1])
    if place < RANKS - 1:
        dist.send(torch.ones(1), order[place + 1])


def listeners() -> None:
    """The other ranks have threads that wait for the culprit, while their training threads wait for nobody."""
    group = dist.new_group()
    if dist.get_rank() == CULPRIT:
        hang("listeners")
        dist.barrier(group)
        for rank in set(range(RANKS)) - {CULPRIT}:
            dist.send(torch.ones(1), rank)
        return
    threads = [
        threading.Thread(target=dist.recv, args=(torch.ones(1), CULPRIT)),
        threading.Thread(target=dist.barrier, args=(group,)),
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def ddp() -> None:
    block = Block()
    train("ddp", torch.nn.parallel.DistributedDataParallel(block), block)


def fsdp() -> None:
    from torch.distributed.fsdp import fully_shard

    model = torch.nn.Sequential(Block(), Block())
    for module in (*model, model):
        fully_shard(module)
    train("fsdp", model, model[1])


def mesh() -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    devices = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    block = Block()
    parallelize_module(block, devices["tp"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
    train("mesh", fully_shard(block, mesh=devices["dp"]), block)


def pipeline() -> None:
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    block = Block()
    stage = PipelineStage(block, dist.get_rank(), RANKS, torch.device("cpu"))
    schedule = Schedule1F1B(stage, RANKS, loss_fn=torch.nn.functional.mse_loss)
    for step in range(2):
        block.hangs_in = "pipeline" if step == 1 else ""
        inputs = [torch.ones(4, 4)] if dist.get_rank() == 0 else []
        schedule.step(*inputs, target=torch.ones(4, 4))


def other_call() -> None:
    model = torch.nn.parallel.DistributedDataParallel(Block())
    if dist.get_rank() == CULPRIT:
        (FOLDER / "in-other_call").touch()
        dist.barrier()
    model(torch.ones(4, 4)).sum().backward()


def smaller() -> None:
    dist.all_reduce(torch.ones(8 if dist.get_rank() == CULPRIT else 800))


def larger() -> None:
    dist.all_reduce(torch.ones(800 if dist.get_rank() == CULPRIT else 8))


def unnoticed() -> None:
    """With sizes this small, gloo lets some ranks finish, and go on."""
    (FOLDER / "in-unnoticed").touch()
    dist.all_reduce(torch.ones(3 if dist.get_rank() == CULPRIT else 1))


def timeout() -> None:
    group = dist.new_group(timeout=datetime.timedelta(seconds=3))
    block = Block()
    train("timeout", torch.nn.parallel.DistributedDataParallel(block, process_group=group), block)


def end_with(error: BaseException) -> None:
    model = torch.nn.parallel.DistributedDataParallel(Block())
    if dist.get_rank() == CULPRIT:
        dist.destroy_process_group()
        raise error
    model(torch.ones(4, 4)).sum().backward()


def early_end() -> None:
    end_with(SystemExit(0))


def crash() -> None:
    end_with(ValueError("a bug"))


def caught_crash() -> None:
    try:
        crash()
    except (RuntimeError, ValueError):
        sys.exit(1)


def start_rank(rank: int, job: str) -> None:
    os.environ["RANK"] = str(rank)
    if not hasattr(dist.distributed_c10d, "_update_default_pg"):  # On so old a PyTorch, a fork gets no probe.
        os.execv(sys.executable, [sys.executable, __file__, str(FOLDER), job])
    run_rank(rank, job)


def run_rank(rank: int, job: str) -> None:
    (FOLDER / f"pid-{job}-{rank}").write_text(str(os.getpid()))
    dist.init_process_group("gloo", f"file://{FOLDER}/store-{job}", rank=rank, world_size=RANKS)
    for case in job.split(","):
        dist.barrier()
        globals()[case]()
    dist.barrier()
    sys.exit(0)


def import_ahead() -> None:
    """Spares each rank the seconds that these take."""
    wanted = ",".join(JOBS)
    modules = {"ddp": "_dynamo", "crash": "_dynamo", "fsdp": "distributed.fsdp", "pipeline": "distributed.pipelining"}
    for case, module in modules.items():
        if case in wanted and importlib.util.find_spec("torch." + module):
            importlib.import_module("torch." + module)
    gc.freeze()


def main() -> None:
    if "RANK" in os.environ:
        run_rank(int(os.environ["RANK"]), JOBS[0])
    import_ahead()
    for job in JOBS:
        children = []
        for rank in range(RANKS):
            children.append(os.fork())
            if children[-1] == 0:
                start_rank(rank, job)
        for child in children:
            os.waitpid(child, 0)
        (FOLDER / f"ended-{job}").touch()
    dist.init_process_group("gloo", f"file://{FOLDER}/store", rank=1, world_size=2)


main()
