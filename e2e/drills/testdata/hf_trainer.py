"""Trains with Hugging Face's Trainer."""

import gc

import torch.distributed as dist
import workload
from transformers import Trainer, TrainerCallback, TrainingArguments
from workload import options


class Regression(workload.Model):
    def forward(self, inputs, labels):
        return {"loss": workload.loss_of(super().forward(inputs), labels)}


class Chores(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        workload.chores_of_rank_0(state.global_step)


def collate(samples):
    inputs, labels = workload.collate(samples)
    return {"inputs": inputs, "labels": labels}


def main():
    arguments = TrainingArguments(
        output_dir="out",
        max_steps=options.steps,
        per_device_train_batch_size=workload.BATCH,
        per_device_eval_batch_size=workload.BATCH,
        gradient_accumulation_steps=options.accumulate,
        dataloader_num_workers=options.loader_workers,
        dataloader_pin_memory=False,
        logging_steps=options.log_every,
        eval_strategy="steps" if options.eval_every else "no",
        eval_steps=options.eval_every or None,
        save_strategy="steps" if options.save_every else "no",
        save_steps=options.save_every,
        remove_unused_columns=False,
        use_cpu=True,
        ddp_backend="gloo",
        ddp_find_unused_parameters=False,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(
        model=Regression(),
        args=arguments,
        data_collator=collate,
        train_dataset=workload.Samples(960),
        eval_dataset=workload.Samples(72),
        callbacks=[Chores()],
    )
    trainer.train()


main()
dist.barrier()
gc.collect()
dist.destroy_process_group()
workload.upload()
