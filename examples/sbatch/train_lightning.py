"""A Lightning script, which leaves it to Lightning to find its cluster."""

import argparse

import lightning
import torch
from torch import nn


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(16, 1)

    def on_train_start(self) -> None:
        cluster = type(self.trainer.strategy.cluster_environment).__name__
        print(f"rank {self.global_rank} of {self.trainer.world_size} is ready, by {cluster}", flush=True)

    def training_step(self, inputs: torch.Tensor) -> torch.Tensor:
        loss = nn.functional.mse_loss(self.layer(inputs), inputs.sum(1, keepdim=True))
        self.print(f"step {self.global_step + 1} loss {loss.item():.5f}")
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


parser = argparse.ArgumentParser()
parser.add_argument("--nodes", type=int, default=1)
parser.add_argument("--devices", type=int, default=1)
options = parser.parse_args()

torch.manual_seed(0)
trainer = lightning.Trainer(
    num_nodes=options.nodes, devices=options.devices, strategy="ddp", max_steps=20, barebones=True
)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(4096, 16), batch_size=64))
