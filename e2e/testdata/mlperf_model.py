"""Makes a Hugging Face BERT, and prints its loss on the rows of a safetensors file.

It writes bert_config.json, and variables.npz with the model in TensorFlow's names.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow_names
import torch
from safetensors.torch import load_file
from transformers import BertConfig, BertForPreTraining

config = {
    "vocab_size": 258,
    "hidden_size": 12,
    "num_attention_heads": 2,
    "num_hidden_layers": 11,  # so that a layer's number has two digits
    "intermediate_size": 20,
    "max_position_embeddings": 32,
    "type_vocab_size": 2,
    "hidden_dropout_prob": 0,
    "attention_probs_dropout_prob": 0,
}
torch.manual_seed(1)
model = BertForPreTraining(BertConfig(**config)).requires_grad_(False)
for weight in model.parameters():  # biases and norms start out alike, which would hide a mix-up
    weight += 0.2 * torch.randn_like(weight)
Path("bert_config.json").write_text(json.dumps(config))
np.savez("variables.npz", **tensorflow_names.variables({name: w.numpy() for name, w in model.state_dict().items()}))

rows = {name: tensor.long() for name, tensor in load_file(sys.argv[1]).items()}
labels = torch.full_like(rows["input_ids"], -100).scatter(1, rows["masked_lm_positions"], rows["masked_lm_ids"])
labels[:, 0] = -100  # position 0 is padding
output = model.double()(
    input_ids=rows["input_ids"],
    attention_mask=rows["input_mask"],
    token_type_ids=rows["segment_ids"],
    labels=labels,
    next_sentence_label=rows["next_sentence_labels"],
)
print(output.loss.item())
