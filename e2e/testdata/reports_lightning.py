"""Fits a model in each way that the arguments name, and saves the points that Ringside should have.

A way is PACKAGE:BAR:LOGGERS. The first fit logs the usual names, and later ones have a prefix.
"""

import collections
import importlib
import json
import os
import sys

import torch

points = collections.defaultdict(list)


def fit(package, bar, loggers, prefix):
    lightning = importlib.import_module(package)

    class Regression(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
            self.errors = []

        def loss_of(self, batch):
            loss = (self.layer(batch) - batch / 2).square().mean()
            self.log(prefix + "error", loss.sqrt(), on_step=False, on_epoch=True)
            self.errors.append((self.training, loss.sqrt().item()))
            return loss

        def training_step(self, batch, index):
            loss = self.loss_of(batch)
            self.log(prefix + "train_loss", loss, prog_bar=True)
            self.log(prefix + "tflops", 100.0 + self.global_rank)
            if index % 2 == 1:  # The last batch of a step.
                points[prefix + "train_loss"].append((self.global_step + 1, loss.item()))
            if index == 3:
                self.log(prefix + "seldom", 7.0, prog_bar=True, logger=False)
                points[prefix + "seldom"].append((self.global_step + 1, 7))
            return loss

        def validation_step(self, batch):
            self.loss_of(batch)
            self.log(prefix + "val_loss", self.current_epoch + 0.5)

        def test_step(self, batch):
            self.log(prefix + "error", 0.25)

        def on_train_epoch_start(self):
            self.errors.clear()

        def on_train_epoch_end(self):
            points[prefix + "val_loss"].append((self.global_step, self.current_epoch + 0.5))
            for training, name in ((True, f"{prefix}error"), (False, f"val_{prefix}error")):
                errors = [error for trained, error in self.errors if trained == training]
                points[name].append((self.global_step, sum(errors) / len(errors)))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    trainer = lightning.Trainer(
        accelerator="cpu",
        num_nodes=int(os.environ["WORLD_SIZE"]),
        max_epochs=3,
        accumulate_grad_batches=2,
        log_every_n_steps=5,
        callbacks=[getattr(lightning.callbacks, bar)()],
        logger=[getattr(lightning.loggers, name)("logs") for name in loggers.split(",") if name] or False,
        enable_checkpointing=False,
        enable_model_summary=False,
    )
    batches = torch.utils.data.DataLoader(torch.linspace(0, 1, 16).reshape(-1, 1), batch_size=2)
    model = Regression()
    trainer.fit(model, batches, batches)
    trainer.test(model, batches)
    points[f"test_{prefix}error"].append((trainer.global_step, 0.25))


for number, way in enumerate(sys.argv[1:]):
    fit(*way.split(":"), prefix=f"fit{number}_" if number else "")
points["loss"] = points["train_loss"]
if os.environ["RANK"] == "0":
    with open(os.path.join(os.environ["RINGSIDE_ARTIFACTS"], "points.json"), "w") as file:
        json.dump(points, file)
