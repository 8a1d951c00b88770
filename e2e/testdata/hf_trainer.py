"""A Hugging Face Trainer script as its users write them. It knows nothing of Ringside."""

import os
import time

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint


class Sentences(torch.utils.data.Dataset):
    def __len__(self):
        return 512

    def __getitem__(self, index):
        time.sleep(0.03)
        return {"input_ids": torch.full((8,), index % 16), "labels": index % 2}


set_seed(0)
config = BertConfig(vocab_size=16, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16)
arguments = TrainingArguments(
    output_dir="out",
    max_steps=60,
    per_device_train_batch_size=4,
    save_steps=20,
    save_total_limit=1,
    logging_steps=1,
    use_cpu=True,
    ddp_backend="gloo",
    report_to="none",
    disable_tqdm=True,
)
trainer = Trainer(model=BertForSequenceClassification(config), args=arguments, train_dataset=Sentences())
last = get_last_checkpoint("out") if os.path.isdir("out") else None
print("resuming from", last)
trainer.train(resume_from_checkpoint=last)
trainer.save_model()
