"""Trains under torch.compile in several ways, and prints the losses and the graphs that Dynamo made."""

import json
import warnings

import torch
import torch.distributed as dist
from torch._dynamo.utils import counters

warnings.filterwarnings("error", message=".*global hooks.*")
graphs = []


def backend(graph, inputs):
    graphs.append(len(graph.graph.nodes))
    return graph.forward


def train(compile_model=False, compile_optimizer=False, compile_all=False):
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    forward = torch.compile(model, backend=backend) if compile_model else model
    update = torch.compile(optimizer.step, backend=backend) if compile_optimizer else optimizer.step

    def step(batch):
        loss = forward(batch).square().sum()
        loss.backward()
        update()
        optimizer.zero_grad()
        return loss

    if compile_all:
        step = torch.compile(step, backend=backend)
    return [step(batch).item() for batch in torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=2)]


dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
losses = [train(), train(compile_model=True), train(compile_optimizer=True), train(compile_all=True)]
print(json.dumps({"losses": losses, "graphs": graphs, "frames": counters["frames"]["total"]}))
dist.destroy_process_group()
