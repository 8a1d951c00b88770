"""Fits a line by gradient descent, with no library. On SIGUSR1 it saves and exits, and it resumes from what it saved."""

import argparse
import json
import signal
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--rate", type=float, default=0.05)
parser.add_argument("--pause", type=float, default=0, help="seconds that a step takes")
parser.add_argument("--save", type=Path, required=True)
options = parser.parse_args()

signals: list[int] = []
signal.signal(signal.SIGUSR1, lambda number, _: signals.append(number))

step, slope = 0, 0.0
if options.save.exists():
    step, slope = json.loads(options.save.read_text())
    print(f"resuming after step {step}")

while step < options.steps and not signals:
    step += 1
    error = slope - 3
    slope -= options.rate * 2 * error
    print(f"step {step} loss {error**2:.5f}", flush=True)
    time.sleep(options.pause)

options.save.write_text(json.dumps([step, slope]) + "\n")
