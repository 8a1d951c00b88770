"""Plants a NaN in many kinds of training, and prints what each rank's probe found, and what the series should be.

    plant_nans.py RANKS [CASE...]

A probe reports only its process's first NaN, so each case starts by making it forget.
"""

import contextlib
import gc
import json
import os
import sys
import time
import warnings

import forked_ranks
import nan_cases_alone  # noqa: F401
import nan_cases_ddp  # noqa: F401
import nan_cases_sharded  # noqa: F401
import torch
from nan_trials import (
    CASES,
    LR,
    SEARCH,
    Model,
    train,
    trial,
)
from ringside_probe import reporter, steps

warnings.simplefilter("ignore")


def start_trial(rank):
    trial.start(rank)
    SEARCH.found = None
    SEARCH.scattered = None
    gc.collect()


def main(rank):
    for name in sys.argv[2:] or CASES:
        start_trial(rank)
        CASES[name]()
        report = {"world_rank": rank, "world_size": int(sys.argv[1])}
        SEARCH.report(report)
        result = {"case": name, "first_step": trial.first_step, "report": report, "run": trial.run, "own": trial.own}
        os.write(1, json.dumps(result).replace("NaN", '"NaN"').encode() + b"\n")
    if sys.argv[1] == "1":
        die_after_the_update()
    else:
        stop_before_the_update(rank)


def die_after_the_update():
    """No periodic report comes, and none at exit."""
    start_trial(0)
    reporter.PERIOD_SECONDS = 1000
    train(Model(), None)
    reporter.hurry()
    await_report(lambda state: state.get("checked_step") == steps.current - 1)
    start_trial(0)
    train(Model(), "loss", count=2)
    await_report(lambda state: state.get("nonfinite", {}).get("step") == steps.current - 1)
    os._exit(0)


def await_report(condition):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError), open(reporter.files + ".json") as file:
            if condition(json.load(file)):
                return
        time.sleep(0.005)
    sys.exit("the probe wrote no such report")


def stop_before_the_update(rank):
    """As a script does that finds the NaN itself, and raises."""
    sys.last_value = FloatingPointError()  # Python sets this for an uncaught exception.
    start_trial(rank)
    trial.fault = "loss"
    trial.step = 1
    model = Model()
    trial.kept = torch.optim.SGD(model.parameters(), lr=LR)
    trial.loss(model(trial.batch())).backward()


torch.optim.SGD([torch.zeros(1)], lr=LR)  # The first optimizer imports much.
gc.collect()
gc.freeze()  # Collecting and searching the heap are then quick.
if sys.argv[1] == "1":
    main(0)
else:
    forked_ranks.run(4, main)
