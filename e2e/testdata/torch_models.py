"""Plain PyTorch models that load Ringside's weights. Prints what a test compares, as JSON."""

import json
import sys

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else []))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width)
        for i in range(4):
            blocks = Block(width << max(i - 1, 0), width << i), Block(width << i, width << i)
            self.add_module(f"layer{i + 1}", nn.Sequential(*blocks))
        self.fc = nn.Linear(8 * width, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


def start() -> None:
    """Writes a model and rows of an odd size."""
    torch.manual_seed(1)
    save_file(ResNet(3).state_dict(), "init.safetensors")
    save_file({"inputs": torch.randn(9, 3, 45, 70), "labels": torch.arange(9)}, "rows.safetensors")


def judge() -> None:
    """Takes three steps of AdamW, and compares the result with model.safetensors."""
    rows, initial = load_file("rows.safetensors"), load_file("init.safetensors")
    inputs, labels = rows["inputs"].double(), rows["labels"]
    model, loaded = ResNet(3).double(), ResNet(3).double().eval()
    model.load_state_dict(initial)
    loaded.load_state_dict(load_file("model.safetensors"), strict=True)
    groups = [{"params": [p for p in model.parameters() if (p.dim() > 1) == big]} for big in (True, False)]
    optimizer = torch.optim.AdamW([groups[0], {**groups[1], "weight_decay": 0}], lr=1e-4, eps=1e-3, weight_decay=3)
    for _ in range(3):
        optimizer.zero_grad()
        F.cross_entropy(model(inputs), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2)
        optimizer.step()

    def error(names: list[str]) -> float:
        want, got = model.state_dict(), loaded.state_dict()
        apart, moved = (sum((other[n] - want[n]).double().square().sum() for n in names) for other in (got, initial))
        return float((apart / moved) ** 0.5)

    logits = loaded(inputs).detach()
    answers = {
        "update": error([name for name, _ in model.named_parameters()]),
        "statistics": error([name for name, _ in model.named_buffers() if "running" in name]),
        "batches": loaded.bn1.num_batches_tracked.item(),
        "eval_loss": F.cross_entropy(logits, labels).item(),
        "eval_accuracy": (logits.argmax(1) == labels).double().mean().item(),
    }
    print(json.dumps(answers))


if __name__ == "__main__":
    {"start": start, "judge": judge}[sys.argv[1]]()
