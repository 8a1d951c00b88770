"""One rank of probe_cost.py: a transformer of 51 tensors and 2.2 million parameters under DDP, with AdamW and clipping.

Usage: probe_workload.py SOCKET. Each line from the socket names a function below and its arguments.
"""

import json
import socket
import statistics
import subprocess
import sys
import threading
import time
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

VOCABULARY = 1000
WIDTH = 192
LAYERS = 4
TOKENS = 16

dist.init_process_group("gloo")
torch.manual_seed(0)
layers = [nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0, batch_first=True) for _ in range(LAYERS)]
network = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *layers, nn.Linear(WIDTH, VOCABULARY))
model = nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
torch.manual_seed(dist.get_rank())


def is_probed() -> bool:
    return "ringside_probe" in sys.modules


def train(rows: int, steps: int) -> float:
    """Returns the milliseconds of a step."""
    batches = torch.utils.data.DataLoader(torch.randint(VOCABULARY, (rows * steps, TOKENS + 1)), batch_size=rows)
    dist.barrier()
    began = time.perf_counter()
    for batch in batches:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return (time.perf_counter() - began) / steps * 1e3


class Stopwatch:
    """Stands in for the function that the probe calls on entering a hook, and again on leaving it."""

    def __init__(self, original: Any) -> None:
        self.original = original
        self.seconds = 0.0
        self.depth = 0

    def __call__(self, callback: Any) -> Any:
        if callback is self:
            self.original(None)
            self.depth -= 1
            if self.depth == 0:
                self.seconds += time.thread_time()
            return None
        if self.depth == 0:
            self.seconds -= time.thread_time()
        self.depth += 1
        self.original(None)
        return self


def train_timing_probe(rows: int, steps: int) -> dict[str, float]:
    """Returns the milliseconds of CPU time that the probe takes in a step."""
    eager: Any = sys.modules["ringside_probe.eager"]
    stopwatch = Stopwatch(eager.set_eval_frame)
    (thread,) = set(sys._current_frames()) - {threading.get_ident()}
    clock = time.pthread_getcpuclockid(thread)
    eager.set_eval_frame = stopwatch
    began = time.clock_gettime(clock)
    train(rows, steps)
    in_thread = time.clock_gettime(clock) - began
    eager.set_eval_frame = stopwatch.original
    return {"hooks": stopwatch.seconds / steps * 1e3, "thread": in_thread / steps * 1e3}


def start_python(count: int) -> float:
    """Returns the median milliseconds that a Python takes to start and end, with this rank's variables."""
    times = []
    for _ in range(count):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", "pass"], check=True)
        times.append((time.perf_counter() - began) * 1e3)
    return statistics.median(times)


with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(sys.argv[1])
    for line in connection.makefile():
        name, *arguments = json.loads(line)
        connection.sendall(json.dumps(globals()[name](*arguments)).encode() + b"\n")
model = None  # It would keep gloo's threads alive, and one that runs while Python exits can abort the process.
dist.destroy_process_group()
