"""The training loop of the scripts that use no framework."""

import contextlib
import gc
import itertools

import torch
import torch.distributed as dist
import workload
from workload import is_due, options


def train(model, batches, no_sync=contextlib.nullcontext, before_step=lambda: None):
    """Yields the number and the loss of each step."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    scaler = workload.loss_scaler()
    for step, group in enumerate(itertools.batched(batches, options.accumulate), 1):
        for index, (inputs, targets) in enumerate(group, 1):
            with contextlib.nullcontext() if index == len(group) else no_sync():
                with torch.autocast("cpu", torch.float16, enabled=options.fp16):
                    loss = workload.loss_of(model(inputs), targets)
                scaler.scale(loss / len(group)).backward()
        scaler.unscale_(optimizer)
        before_step()
        scaler.step(optimizer)
        scale = scaler.get_scale()
        scaler.update()
        if scaler.get_scale() < scale and dist.get_rank() == 0:
            print("overflow, skipping the update")
        optimizer.zero_grad()
        yield step, loss.detach()


def after_step(step, loss, model=None):
    """Logs, evaluates and saves. Every rank must call it."""
    if is_due(step, options.log_every):
        dist.all_reduce(loss)
        if dist.get_rank() == 0:
            print(f"step {step} loss {loss.item() / dist.get_world_size():.5f}")
    if model is not None and is_due(step, options.eval_every):
        evaluate(model)
    if model is not None and is_due(step, options.save_every):
        save(model)
    workload.chores_of_rank_0(step)


@torch.no_grad()
def evaluate(model):
    model.eval()
    total = sum(workload.loss_of(model(inputs), targets) for inputs, targets in workload.loader(6))
    dist.all_reduce(total)
    model.train()


def save(model):
    state = {name: whole(tensor) for name, tensor in model.state_dict().items()}
    if dist.get_rank() == 0:
        torch.save(state, "model.pt")
    dist.barrier()


def whole(tensor):
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def run(main):
    dist.init_process_group("gloo")
    main()
    dist.barrier()
    gc.collect()  # A model keeps gloo's threads alive, and one that runs while Python exits can abort the process.
    dist.destroy_process_group()
    workload.upload()
