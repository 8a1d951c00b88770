"""The options, data and model that the training scripts share. None of them knows of Ringside or of the faults."""

import argparse
import os
import random
import time

import torch
from torch import nn

WIDTH = 64
BLOCKS = 4
BATCH = 4

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=100_000)
parser.add_argument("--device-seconds", type=float, default=0.16, help="what a GPU would take for a step")
parser.add_argument("--length", type=int, default=8, help="of a sequence; 512 makes the real computation count")
parser.add_argument("--uneven", action="store_true", help="batches differ in length, and under DDP ranks in batches")
parser.add_argument("--loader-workers", type=int, default=0)
parser.add_argument("--accumulate", type=int, default=1)
parser.add_argument("--fp16", action="store_true", help="with a loss scale that overflows every few steps")
parser.add_argument("--log-every", type=int, default=10)
parser.add_argument("--log-seconds", type=float, default=0, help="what logging takes on rank 0")
parser.add_argument("--eval-every", type=int, default=0)
parser.add_argument("--save-every", type=int, default=0)
parser.add_argument("--report-at", type=int, default=0, help="the step after which rank 0 evaluates alone")
parser.add_argument("--report-seconds", type=float, default=15)
parser.add_argument("--upload-seconds", type=float, default=0, help="what rank 0 takes after the others have left")
parser.add_argument("--stages", type=int, default=2, help="of the pipeline; further ranks are replicas")
options = parser.parse_args()
RANK = int(os.environ["RANK"])


def read_sample(index):
    inputs = torch.randn(options.length, WIDTH, generator=torch.Generator().manual_seed(index))
    return inputs, inputs.roll(1, -1).tanh()


class Samples(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return read_sample(index)


def collate(samples):
    inputs, targets = torch.utils.data.default_collate(samples)
    if not options.uneven:
        return inputs, targets
    length = random.Random(inputs[0, 0, 0].item()).randint(options.length // 2, options.length)
    return inputs[:, :length], targets[:, :length]


def loader(batches, replica=0, replicas=1):
    """Returns one replica's batches."""
    count = batches * BATCH * replicas
    return torch.utils.data.DataLoader(
        Samples(count),
        batch_size=BATCH,
        sampler=range(replica, count, replicas),
        collate_fn=collate,
        num_workers=options.loader_workers,
    )


def wait_for_device(seconds):
    """Stands in for a GPU's time, so that many ranks fit on few cores."""
    time.sleep(seconds)


class Block(nn.Module):
    def __init__(self, number, cost=1.0):
        super().__init__()
        self.number = number
        self.seconds = cost * options.device_seconds / options.accumulate / BLOCKS
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        wait_for_device(self.seconds * x.shape[0] * x.shape[1] / (BATCH * options.length))
        return x + self.down(nn.functional.gelu(self.up(x)))


class Model(nn.Module):
    def __init__(self, numbers=range(BLOCKS), cost=1.0):
        super().__init__()
        torch.manual_seed(0)
        self.blocks = nn.ModuleDict({str(number): Block(number, cost) for number in numbers})

    def forward(self, x):
        for block in self.blocks.values():
            x = block(x)
        return x


def loss_of(outputs, targets):
    return nn.functional.mse_loss(outputs.float(), targets)


def loss_scaler():
    return torch.amp.GradScaler("cpu", init_scale=2.0**22, growth_interval=5, enabled=options.fp16)


def is_due(step, every):
    return every > 0 and step % every == 0


def chores_of_rank_0(step):
    """Does what only rank 0 does after a step."""
    if RANK != 0:
        return
    if is_due(step, options.log_every):
        time.sleep(options.log_seconds)
    if step == options.report_at:
        evaluate_alone()


def evaluate_alone():
    time.sleep(options.report_seconds)


def upload():
    if RANK == 0:
        time.sleep(options.upload_seconds)
