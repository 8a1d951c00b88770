"""Prints what the probe must not change. The test compares the output with and without it."""

import copy
import gc
import hashlib
import io
import os
import pickle
import random
import threading
import warnings
import weakref

import forked_ranks
import torch
import torch.distributed as dist
import torch.utils.data
from torch import nn
from torch.nn.parallel import DistributedDataParallel

warnings.simplefilter("default")
VERSION = tuple(int(number) for number in torch.__version__.split(".")[:2])
FULL = bool(os.environ.get("RINGSIDE_TEST_FULL"))
BACKEND = "aot_eager"
if VERSION >= (2, 1):
    import torch._dynamo
    from torch._dynamo.utils import counters
if VERSION >= (2, 6):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def rank():
    return dist.get_rank() if dist.is_initialized() else 0


def show(name, *values):
    if rank() == 0:
        print(name, *values, flush=True)


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.up = nn.Linear(8, 32)
        self.down = nn.Linear(32, 8)
        self.dropout = nn.Dropout(0.1)

    def forward(self, x):
        return self.dropout(self.down(self.up(x).tanh()))


def batches():
    rows = torch.randn(32, 8) + rank()
    return torch.utils.data.DataLoader(rows, batch_size=4, shuffle=True)


def one_step(model, optimizer, inputs):
    optimizer.zero_grad()
    loss = (model(inputs) - inputs).pow(2).mean()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    return loss.detach()


def train(name, model, step=one_step):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    show(name, [step(model, optimizer, inputs).item().hex() for inputs in batches()])
    return optimizer


def train_compiled(name, model, step=one_step):
    torch._dynamo.reset()
    counters.clear()
    train(name, model, step)
    breaks = sum(counters["graph_break"].values())
    assert counters["stats"]["unique_graphs"] > 0
    show(name, "compiled", sorted(counters["stats"].items()), "graph breaks", breaks)


def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    return file.getvalue()


def copy_and_save(name, model, optimizer):
    file = saved((model, optimizer))
    # Older files hold addresses.
    show(name, "saved", digest(file) if VERSION >= (1, 10) else b"ringside" in file)
    show(name, "attributes", sorted(vars(optimizer)), [sorted(vars(each)) for each in model.parameters()])
    for twin, twins_optimizer in (copy.deepcopy((model, optimizer)), pickle.loads(pickle.dumps((model, optimizer)))):
        show(name, "copy", one_step(twin, twins_optimizer, torch.ones(4, 8)).item().hex())


def is_freed(make):
    model = make()
    optimizer = train("freed", model)
    references = [weakref.ref(each) for each in (model, optimizer, *model.parameters())]
    del model, optimizer
    gc.collect()
    return all(reference() is None for reference in references)


def backward(loss):
    torch.autograd.backward(loss)


def alone():
    random.seed(0)
    model = Model()
    optimizer = train("eager", model)
    copy_and_save("eager", model, optimizer)
    show("freed", is_freed(Model))
    train("trace", torch.jit.trace(model.eval(), torch.ones(4, 8)))
    if VERSION >= (1, 4):
        train("script", torch.jit.script(model))
        torch.jit.script(backward)(model(torch.ones(4, 8)).sum())
    if hasattr(torch.utils, "swap_tensors"):
        torch.utils.swap_tensors(model.up.bias, nn.Parameter(torch.zeros(32)))
    if VERSION >= (2, 1):
        from torch.utils.flop_counter import FlopCounterMode

        with FlopCounterMode(display=False) as counter:
            train("counted", Model())
        show("flops", counter.get_total_flops())
        train_compiled("compiled model", torch.compile(Model(), fullgraph=True, backend=BACKEND))
    if VERSION >= (2, 1) and FULL:
        train_compiled("compiled step", Model(), torch.compile(one_step, backend=BACKEND))
    if VERSION >= (2, 6) and FULL:
        train_compiled("inductor", torch.compile(Model(), fullgraph=True))
    show("random", random.random(), digest(bytes(torch.get_rng_state().tolist())))
    show("threads", threading.active_count())


def tensor_parallel():
    plan = {"up": ColwiseParallel(), "down": RowwiseParallel()}
    return parallelize_module(Model(), init_device_mesh("cpu", (2,)), plan)


def together():
    if VERSION < (1, 7):
        train("ddp", nn.parallel.DistributedDataParallelCPU(Model()))
        return
    for options in ({}, {"gradient_as_bucket_view": True}):
        model = DistributedDataParallel(Model(), **options)
        copy_and_save(f"ddp {options}", model, train(f"ddp {options}", model))
        show("freed", is_freed(lambda options=options: DistributedDataParallel(Model(), **options)))
    if VERSION >= (2, 1):
        train_compiled("compiled ddp", torch.compile(DistributedDataParallel(Model()), backend=BACKEND))
    if VERSION >= (2, 6):
        train("fsdp", fully_shard(Model()))
        train("tensor parallel", tensor_parallel())
    if VERSION >= (2, 6) and FULL:
        train_compiled("compiled tensor parallel", torch.compile(tensor_parallel(), fullgraph=True, backend=BACKEND))
        train_compiled("compiled fsdp", torch.compile(fully_shard(Model()), backend=BACKEND))
        model = DistributedDataParallel(Model(), gradient_as_bucket_view=True)
        train_compiled("compiled ddp step", model, torch.compile(one_step, backend=BACKEND))


forked_ranks.run(2, lambda _: together())
alone()
