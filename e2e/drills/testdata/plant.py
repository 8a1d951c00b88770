"""Runs a training script, and plants in it the faults that a folder orders.

    DRILL_DIR=/tmp/drill python plant.py ddp.py --steps 500
    echo '{"number": 1, "fault": "spinning", "rank": 1, "step": 20}' >/tmp/drill/order

A fault begins at the first chance from its step on, and lasts until the order is removed. A rank that is stuck then
needs a SIGCONT. The rank writes what it did to struck-NUMBER, and every rank keeps its step in step-RANK. Nothing of
this is printed, so the log gives no hint. An order may also have "heartbeat", "block" and "timeout_seconds".
"""

import collections
import contextlib
import datetime
import functools
import json
import os
import pathlib
import runpy
import signal
import statistics
import sys
import threading
import time

SCRIPT = sys.argv.pop(1)

import faults
import torch
import torch.distributed as dist
import workload
from torch.optim.optimizer import register_optimizer_step_post_hook

FOLDER = pathlib.Path(os.environ["DRILL_DIR"])
EVERY_RANK = -1


class Released(Exception):
    """Ends the call in which a rank is stuck."""


class Planter:
    def __init__(self):
        self.step = 1
        self.order = {}
        self.struck = set()
        self.is_stuck = False
        self.is_poisoned = False
        self.work = faults.Work()
        self.step_ended = time.monotonic()
        # Of the latest steps that were not input-bound.
        self.step_seconds = collections.deque(maxlen=9)

    def after_step(self, *_):
        now = time.monotonic()
        if not self.wants("input-bound"):
            self.step_seconds.append(now - self.step_ended)
        self.step_ended = now
        write(f"step-{workload.RANK}", self.step)
        self.step += 1
        try:
            order = json.loads((FOLDER / "order").read_text())
        except FileNotFoundError:
            order = {}
        if order != self.order:
            self.work.take()
            set_timeout(order.get("timeout_seconds"))
        self.order = order

    def wants(self, fault):
        order = self.order
        return (
            order.get("fault") == fault and order["rank"] in (workload.RANK, EVERY_RANK) and self.step >= order["step"]
        )

    def wants_once(self, fault):
        return self.wants(fault) and self.order["number"] not in self.struck

    def note(self, **facts):
        """Records the start of the current fault."""
        number = self.order["number"]
        if number in self.struck:
            return
        self.struck.add(number)
        node = os.environ.get("RINGSIDE_NODE")
        write(f"struck-{number}", {"at": time.time(), "pid": os.getpid(), "node": node, "step": self.step, **facts})

    def hang_if_ordered(self, fault, function):
        if not self.wants_once(fault):
            return
        code = function.__code__
        last_line = max(line for _, _, line in code.co_lines() if line)
        with contextlib.suppress(Released):
            self.is_stuck = True
            self.note(file=os.path.basename(code.co_filename), line=last_line, function=code.co_name)
            function()
            self.is_stuck = False

    def on_sigcont(self, *_):
        if self.is_stuck and not (FOLDER / "order").exists():
            self.is_stuck = False
            raise Released

    def read_sample(self, original, index):
        self.hang_if_ordered("blocked-in-data", faults.read_from_dead_mount)
        self.hang_if_ordered("timeout", faults.read_from_dead_mount)
        self.hang_if_ordered("spinning", faults.match_for_ever)
        if self.wants_once("gone"):
            self.note()
            sys.exit(0)
        if self.wants("slow-data"):
            self.note()
            time.sleep(0.3 * self.work.take())
        if self.wants("input-bound"):
            self.note()
            time.sleep(2 * statistics.median(self.step_seconds) / workload.BATCH)
        inputs, targets = original(index)
        if self.wants_once("nan-batch") and not self.is_poisoned:
            self.is_poisoned = True
            inputs[0, 1] = torch.nan
        return inputs, targets

    def wait_for_device(self, original, seconds):
        original(seconds)
        self.work.add_device_time(seconds)
        if self.wants("slow-compute"):
            self.note()
            self.work.prolong(0.3, on_cpu=seconds == 0)

    def forward(self, original, block, x):
        # A loader may fetch ahead, so a bad sample's step is known only here.
        if self.is_poisoned and x.isnan().any():
            self.is_poisoned = False
            self.note()
        if block.number == self.order.get("block", block.number):
            return self.forward_with_fault(original, block, x)
        return original(block, x)

    def forward_with_fault(self, original, block, x):
        self.hang_if_ordered("blocked-in-forward", faults.wait_for_lost_result)
        self.hang_if_ordered("stopped", faults.stop_process)
        if self.wants_once("other-collective"):
            self.note()
            dist.barrier()
        if self.wants_once("nan-gradient"):
            self.note(tensor=f"blocks.{block.number}.up.weight")
            return original(block, x) + faults.zero_with_nan_gradient(block.up.weight)
        return original(block, x)

    def loss_of(self, original, outputs, targets):
        loss = original(outputs, targets)
        if self.wants_once("nan-loss"):
            self.note()
            return loss * torch.nan
        return loss

    def all_reduce(self, original, tensor, *args, **kwargs):
        if tensor.numel() == 1 and self.wants_once("other-size"):
            self.note()
            tensor = tensor.repeat(3)
        return original(tensor, *args, **kwargs)

    def all_gather(self, original, outputs, tensor, *args, **kwargs):
        if self.wants_once("other-size"):
            self.note()
            tensor = tensor.repeat(3)
            outputs = [torch.empty_like(tensor) for _ in outputs]
        return original(outputs, tensor, *args, **kwargs)

    def beat(self):
        while True:
            time.sleep(0.5)
            if self.order.get("heartbeat"):
                os.write(1, b"still alive\n")


def write(name, value):
    new = FOLDER / f"new-{workload.RANK}"
    new.write_text(json.dumps(value))
    new.replace(FOLDER / name)


def set_timeout(seconds):
    """Shortens every group's timeout, which had to be long while the ranks started."""
    if seconds is None:
        return
    for group in dist.distributed_c10d._world.pg_map:
        group.set_timeout(datetime.timedelta(seconds=seconds))
    if "torch.distributed.pipelining" in sys.modules:
        # Sends and receives keep the timeout that their group was made with, unless their wait has one.
        timeout = datetime.timedelta(seconds=seconds + 1)
        dist.Work.wait = functools.partialmethod(vars(dist.Work)["wait"], timeout=timeout)


def intercept(owner, name, replacement):
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: replacement(original, *args, **kwargs))


def main():
    planter = Planter()
    intercept(workload, "read_sample", planter.read_sample)
    intercept(workload, "wait_for_device", planter.wait_for_device)
    intercept(workload, "loss_of", planter.loss_of)
    intercept(workload.Block, "forward", planter.forward)
    intercept(dist, "all_reduce", planter.all_reduce)
    intercept(dist, "all_gather", planter.all_gather)
    register_optimizer_step_post_hook(planter.after_step)
    signal.signal(signal.SIGCONT, planter.on_sigcont)
    threading.Thread(target=planter.beat, daemon=True).start()
    runpy.run_path(SCRIPT, run_name="__main__")


main()
