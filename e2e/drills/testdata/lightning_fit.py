"""Trains with Lightning."""

import gc
import os

import lightning
import torch
import torch.distributed as dist
import workload
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import MixedPrecision
from workload import options


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = workload.Model()

    def training_step(self, batch):
        inputs, targets = batch
        return workload.loss_of(self.model(inputs), targets)

    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch), sync_dist=True)

    def on_before_optimizer_step(self, optimizer):
        if options.fp16 and not all(parameter.grad.isfinite().all() for parameter in self.parameters()):
            self.print("overflow, skipping the update")

    def on_train_batch_end(self, outputs, batch, batch_idx):
        if (batch_idx + 1) % options.accumulate != 0:
            return
        if workload.is_due(self.global_step, options.log_every):
            loss = self.trainer.strategy.reduce(outputs["loss"].clone())
            self.print(f"step {self.global_step} loss {loss.item():.5f}")
        workload.chores_of_rank_0(self.global_step)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-3)


def batches(count):
    return torch.utils.data.DataLoader(
        workload.Samples(count),
        batch_size=workload.BATCH,
        collate_fn=workload.collate,
        num_workers=options.loader_workers,
    )


def main():
    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    trainer = lightning.Trainer(
        accelerator="cpu",
        strategy="ddp",
        devices=devices,
        num_nodes=int(os.environ["WORLD_SIZE"]) // devices,
        plugins=[MixedPrecision("16-mixed", "cpu", workload.loss_scaler())] if options.fp16 else [],
        max_steps=options.steps,
        accumulate_grad_batches=options.accumulate,
        val_check_interval=options.eval_every * options.accumulate or None,
        limit_val_batches=6 if options.eval_every else 0,
        callbacks=[ModelCheckpoint("out", every_n_train_steps=options.save_every)],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Regression(), batches(1920), batches(96))


main()
dist.barrier()
gc.collect()
dist.destroy_process_group()
workload.upload()
