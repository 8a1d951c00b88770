"""The ways in which a rank goes wrong. A function that hangs does so in its last line."""

import os
import queue
import re
import signal
import time

import torch


def read_from_dead_mount():
    reader, _ = os.pipe()
    os.read(reader, 1)


def wait_for_lost_result():
    results = queue.Queue()
    results.get()


def match_for_ever():
    """Backtracks in C, and holds the GIL."""
    pattern = re.compile("(a+)+b")
    pattern.match("a" * 100)


def stop_process():
    os.kill(os.getpid(), signal.SIGSTOP)


def zero_with_nan_gradient(weight):
    """Returns 0, by way of a square root at the point where it has no derivative."""
    local = weight.to_local() if hasattr(weight, "to_local") else weight
    return (local * 0).sqrt().sum()


class Work:
    """Counts a rank's own work: its device's time and its main thread's CPU time."""

    def __init__(self):
        self.device_seconds = 0.0
        self.counted_until = time.thread_time()

    def add_device_time(self, seconds):
        self.device_seconds += seconds

    def take(self):
        """Returns the seconds of work since the last call."""
        now = time.thread_time()
        seconds = self.device_seconds + now - self.counted_until
        self.device_seconds = 0.0
        self.counted_until = now
        return seconds

    def prolong(self, fraction, on_cpu):
        """Takes a fraction of the work since the last call on top."""
        seconds = fraction * self.take()
        if not on_cpu:
            time.sleep(seconds)
            return
        matrix = torch.ones(64, 64)
        while time.thread_time() < self.counted_until + seconds:
            matrix @ matrix
        self.take()
