"""The training steps that are timed beside PyTorch's, here and in benchmarks/train_speed.py."""

from __future__ import annotations

import json
import random
import statistics
import struct
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BATCHES = 4  # in a case's data
WARM_UP = 3  # steps that are not timed


@dataclass
class Case:
    name: str
    model: str
    config: dict[str, Any]
    rows: int
    size: int  # tokens in a row, or pixels on an image's side
    masked: int = 0
    precision: str = "fp32"

    def tensors(self) -> dict[str, tuple[list[int], array[Any]]]:
        """Random rows. Every sequence is full, since ours would skip the padding that PyTorch computes on."""
        draw = random.Random(0)
        count = BATCHES * self.rows

        def integers(limit: int, *shape: int) -> tuple[list[int], array[Any]]:
            return [count, *shape], array("q", draw.choices(range(limit), k=count * (shape[0] if shape else 1)))

        if self.model == "resnet18":
            pixels = array("f", (draw.gauss(0, 1) for _ in range(count * 3 * self.size**2)))
            return {"inputs": ([count, 3, self.size, self.size], pixels), "labels": integers(10)}
        positions = (p for _ in range(count) for p in sorted(draw.sample(range(1, self.size), self.masked)))
        return {
            "input_ids": integers(self.config["vocab_size"], self.size),
            "input_mask": ([count, self.size], array("q", [1] * (count * self.size))),
            "segment_ids": integers(2, self.size),
            "masked_lm_positions": ([count, self.masked], array("q", positions)),
            "masked_lm_ids": integers(self.config["vocab_size"], self.masked),
            "next_sentence_labels": integers(2),
        }

    def train(self, data: Path, steps: int) -> dict[str, Any]:
        """Writes the data as safetensors, and returns the block of a spec that both sides train by."""
        header = {}
        body = b""
        for name, (shape, values) in self.tensors().items():
            start = len(body)
            body += values.tobytes()
            kind = "F32" if values.typecode == "f" else "I64"
            header[name] = {"dtype": kind, "shape": shape, "data_offsets": [start, len(body)]}
        text = json.dumps(header).encode()
        data.write_bytes(struct.pack("<Q", len(text)) + text + body)
        return {
            "model": self.model,
            "config": self.config,
            "data": {"path": str(data), "shuffle": False},
            "batch_size": self.rows,
            "steps": WARM_UP + steps,
            "precision": self.precision,
            "optimizer": {"name": "adam", "lr": 1e-4},
            # Low enough that no step overflows, and so saves the time of its update.
            **({"loss_scale": {"initial": 128}} if self.precision == "fp16" else {}),
        }


def bert(layers: int, hidden: int, dropout: float, vocabulary: int = 30522) -> dict[str, Any]:
    return {
        "vocab_size": vocabulary,
        "hidden_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": max(hidden // 64, 1),
        "intermediate_size": 4 * hidden,
        "max_position_embeddings": 512,
        "hidden_dropout_prob": dropout,
        "attention_probs_dropout_prob": dropout,
    }


def milliseconds(seconds: list[float]) -> float:
    """The time of a steady step, from those of all steps."""
    return 1000 * statistics.median(seconds[WARM_UP:])


CASES = [
    Case("BERT", "bert", bert(2, 128, 0), rows=8, size=128, masked=20),
    Case("BERT, dropout 0.1", "bert", bert(2, 128, 0.1), rows=8, size=128, masked=20),
    Case("ResNet-18", "resnet18", {"width": 64}, rows=16, size=32),
]
# Those are too small to fill a GPU.
LARGE_CASES = [
    Case("BERT-Base, 8 x 512, fp16", "bert", bert(12, 768, 0.1), rows=8, size=512, masked=76, precision="fp16"),
    Case("ResNet-18, 256 images, fp16", "resnet18", {"width": 64}, rows=256, size=32, precision="fp16"),
]
REHEARSAL_CASES = [
    Case("a small BERT, fp16", "bert", bert(1, 8, 0.1, vocabulary=50), rows=2, size=8, masked=2, precision="fp16"),
    Case("a small ResNet-18", "resnet18", {"width": 2}, rows=2, size=8),
]
