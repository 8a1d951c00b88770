"""A Lightning script that starts its own processes, two on each of two nodes."""

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch):
        print(f"rank {self.global_rank} of {self.trainer.world_size} trains", flush=True)
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


trainer = lightning.Trainer(
    accelerator="cpu", devices=2, num_nodes=2, strategy="ddp", max_steps=1, logger=False, enable_progress_bar=False
)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(8, 1)))
