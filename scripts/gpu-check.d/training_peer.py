"""PyTorch's side of training_cases.py. It needs only torch, so the models are written out."""

from __future__ import annotations

import json
import struct
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F


class Encoder(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        hidden = config["hidden_size"]
        self.dropout = config["hidden_dropout_prob"]
        self.heads = config["num_attention_heads"]
        self.attention_dropout = config["attention_probs_dropout_prob"]
        self.project = nn.Linear(hidden, 3 * hidden)
        self.mix = nn.Linear(hidden, hidden)
        inner = config["intermediate_size"]
        self.feed_forward = nn.Sequential(nn.Linear(hidden, inner), nn.GELU(), nn.Linear(inner, hidden))
        self.first = nn.LayerNorm(hidden, 1e-12)
        self.second = nn.LayerNorm(hidden, 1e-12)

    def forward(self, x: Any) -> Any:
        q, k, v = self.project(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        context = F.scaled_dot_product_attention(q, k, v, dropout_p=self.attention_dropout)
        x = self.first(x + F.dropout(self.mix(context.transpose(1, 2).flatten(2)), self.dropout))
        return self.second(x + F.dropout(self.feed_forward(x), self.dropout))


def masked_states(states: Any, batch: Any) -> Any:
    """Only these go through the output head, as in ours."""
    return torch.take_along_dim(states, batch["masked_lm_positions"][..., None], 1).flatten(0, 1)


def pretraining_loss(words: Any, sentences: Any, batch: Any) -> Any:
    masked = F.cross_entropy(words, batch["masked_lm_ids"].flatten())
    return masked + F.cross_entropy(sentences, batch["next_sentence_labels"])


class BERT(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        hidden = config["hidden_size"]
        vocabulary = config["vocab_size"]
        self.words = nn.Embedding(vocabulary, hidden)
        self.segments = nn.Embedding(2, hidden)
        self.positions = nn.Embedding(config["max_position_embeddings"], hidden)
        layers = [Encoder(config) for _ in range(config["num_hidden_layers"])]
        self.encode = nn.Sequential(nn.LayerNorm(hidden, 1e-12), nn.Dropout(config["hidden_dropout_prob"]), *layers)
        self.transform = nn.Sequential(nn.Linear(hidden, hidden), nn.GELU(), nn.LayerNorm(hidden, 1e-12))
        self.bias = nn.Parameter(torch.zeros(vocabulary))
        self.sentences = nn.Sequential(nn.Linear(hidden, hidden), nn.Tanh(), nn.Linear(hidden, 2))
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02)

    def forward(self, batch: Any) -> Any:
        ids = batch["input_ids"]
        x = self.encode(self.words(ids) + self.segments(batch["segment_ids"]) + self.positions.weight[: ids.shape[1]])
        words = F.linear(self.transform(masked_states(x, batch)), self.words.weight, self.bias)
        return pretraining_loss(words, self.sentences(x[:, 0]), batch)


def conv_norm(inputs: int, outputs: int, size: int, stride: int) -> Any:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = conv_norm(inputs, outputs, 3, outputs // inputs)
        self.second = conv_norm(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if inputs == outputs else conv_norm(inputs, outputs, 1, 2)

    def forward(self, x: Any) -> Any:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        widths = [config["width"] << max(i - 1, 0) // 2 for i in range(9)]
        stem = [conv_norm(3, widths[0], 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
        head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 10)]
        self.layers = nn.Sequential(*stem, *map(Block, widths, widths[1:]), *head)

    def forward(self, batch: Any) -> Any:
        return F.cross_entropy(self.layers(batch["inputs"]), batch["labels"])


def read_batches(train: Any) -> list[dict[str, Any]]:
    content = Path(train["data"]["path"]).read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    columns = {}
    for name, info in json.loads(content[8 : 8 + length]).items():
        start, end = (8 + length + offset for offset in info["data_offsets"])
        kind = torch.float32 if info["dtype"] == "F32" else torch.int64
        values = torch.frombuffer(bytearray(content[start:end]), dtype=kind)
        columns[name] = values.view(info["shape"]).split(train["batch_size"])
    return [{name: parts[i] for name, parts in columns.items()} for i in range(len(columns[name]))]


def time_steps(model: Any, train: Any, device: Any, fused: bool) -> dict[str, Any]:
    """Trains a module that turns a batch into its loss. As ours does, each step uploads its batch and reads its loss."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    half = train["precision"] == "fp16"
    batches = read_batches(train)
    seconds = []
    optimizer = torch.optim.Adam(model.to(device).parameters(), train["optimizer"]["lr"], fused=fused or None)
    scaler = torch.amp.GradScaler(device.type, train["loss_scale"]["initial"] if half else 1, enabled=half)
    for step in range(train["steps"]):
        start = time.perf_counter()
        batch = {name: tensor.to(device) for name, tensor in batches[step % len(batches)].items()}
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.float16, enabled=half):
            loss = model(batch)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        loss.item()
        seconds.append(time.perf_counter() - start)
    return {"seconds": seconds, "parameters": sum(weight.numel() for weight in model.parameters())}


def tuned(train: Any, device: Any) -> dict[str, Any]:
    """With what eager PyTorch offers for speed: fused attention, fused Adam, and images with their channels last."""
    model = BERT(train["config"]) if train["model"] == "bert" else ResNet(train["config"])
    return time_steps(model.to(memory_format=torch.channels_last), train, device, fused=True)
