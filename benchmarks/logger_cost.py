#!/usr/bin/env python3
"""Times what the probe adds to a call of wandb.log and of mlflow.log_metrics, each with ten values.

Run it as the command of a run, with a Python that has both. It turns the probe's parts on and off in turns,
so that both cases meet the same noise.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import mlflow
import torch
import wandb

ROUNDS = 15


def microseconds(log: Callable[[Any], Any], values: dict[str, Any], calls: int, probed: bool) -> float:
    parts = sys.modules["ringside_probe.parts"]
    if probed:
        parts.turn_all_on()
    else:
        parts.turn_all_off()
    started = time.thread_time()
    for _ in range(calls):
        log(values)
    return (time.thread_time() - started) / calls * 1e6


def compare(name: str, log: Callable[[Any], Any], value: Any, calls: int) -> None:
    values = {f"train/value_{i}": value for i in range(10)}
    pairs = [[microseconds(log, values, calls, probed) for probed in (False, True)] for _ in range(ROUNDS)]
    alone = statistics.median(off for off, _ in pairs)
    added = statistics.median(on - off for off, on in pairs)
    print(f"{name}: {alone:.0f} µs of CPU alone, and the probe adds {added:.0f} µs")


def main() -> None:
    os.environ.update(WANDB_ERROR_REPORTING="false", MLFLOW_DISABLE_TELEMETRY="true")
    with tempfile.TemporaryDirectory() as folder:
        for mode in ("disabled", "offline"):
            with wandb.init(mode=mode, dir=folder, settings=wandb.Settings(silent=True)) as run:
                compare(f"wandb, {mode}, floats", run.log, 0.123456, 200)
                compare(f"wandb, {mode}, tensors", run.log, torch.tensor(0.123456), 200)
        mlflow.set_tracking_uri(f"file://{folder}/mlruns")
        with mlflow.start_run():
            compare("MLflow's file store, floats", mlflow.log_metrics, 0.123456, 10)


if __name__ == "__main__":
    main()
