"""Logs from inside a compiled function in each way that the arguments name, and prints the graphs that Dynamo made."""

import sys

import torch
import wandb

graphs = []


def backend(graph, inputs):
    graphs.append(len(graph.graph.nodes))
    return graph.forward


def step(batch, log):
    loss = batch.square().sum()
    log({"loss": loss})
    return loss * 2


def logger_for(way):
    if way == "mlflow":
        import mlflow

        return mlflow.log_metrics
    wandb.finish()
    return wandb.init(mode=way, settings=wandb.Settings(silent=True, console="off")).log


for way in sys.argv[1:]:
    torch._dynamo.reset()
    log = logger_for(way)
    compiled = torch.compile(step, backend=backend)
    print(way, [compiled(torch.ones(2) * i, log).item() for i in range(3)], graphs)
