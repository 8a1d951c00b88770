"""Has Hugging Face's Trainer report to every logger, and saves its history as the points that Ringside should have."""

# This module is the first to import torch.
from transformers import TrainerCallback  # isort: skip

import json
import math
import os
import sys

import torch
from transformers import Trainer, TrainingArguments


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def forward(self, inputs, labels):
        return {"loss": (self.layer(inputs) - labels).square().mean()}


class Perplexity(TrainerCallback):
    def on_log(self, args, state, control, logs, **kwargs):
        logs["tflops"] = 100 + args.process_index
        if "eval_loss" in logs:
            logs["perplexity"] = math.exp(logs["eval_loss"])
            state.log_history[-1].update(logs)


samples = [{"inputs": torch.tensor([i / 8]), "labels": torch.tensor([i / 16])} for i in range(16)]
arguments = TrainingArguments(
    output_dir="out",
    max_steps=15,
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    learning_rate=0.05,
    logging_steps=5,
    eval_strategy="steps",
    eval_steps=5,
    save_strategy="no",
    use_cpu=True,
    ddp_backend="gloo" if os.environ["WORLD_SIZE"] != "1" else None,
    dataloader_pin_memory=False,
    report_to=sys.argv[1:] or "none",
)
trainer = Trainer(Regression(), arguments, train_dataset=samples, eval_dataset=samples, callbacks=[Perplexity()])
trainer.train()
trainer.evaluate()

history = trainer.state.log_history[:-1]
names = {"loss": "loss", "grad_norm": "grad_norm", "lr": "learning_rate", "eval_loss": "eval_loss"}
names["perplexity"] = "perplexity"
if sys.argv[1:]:
    names["eval/loss"] = "eval_loss"
points = {name: [(entry["step"], entry[key]) for entry in history if key in entry] for name, key in names.items()}
if trainer.is_world_process_zero():
    with open(os.path.join(os.environ["RINGSIDE_ARTIFACTS"], "points.json"), "w") as file:
        json.dump(points, file)
