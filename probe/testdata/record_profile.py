"""Asks its own probe for profiles, as the worker would, and prints how each ended."""

import json
import os
import subprocess
import sys
import time

import torch
from ringside_probe import parts, profiler, reporter

FOLDER = os.environ["RINGSIDE_PROBE_DIR"]
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def step():
    model(torch.ones(4)).sum().backward()
    optimizer.step()


def ask(number, steps, world_ranks=(0,), folder=None):
    """Returns once the probe has read it."""
    profile = {"number": number, "steps": steps, "world_ranks": world_ranks, "folder": folder or f"profiles/{number}"}
    with open(f"{FOLDER}/asks.new", "w") as file:
        json.dump({"profile": profile}, file)
    os.replace(f"{FOLDER}/asks.new", f"{FOLDER}/asks")
    await_ask(number)


def await_ask(number):
    while reporter.asks.get("profile", {}).get("number") != number:
        time.sleep(0.005)


def show():
    state = {"world_rank": 0}
    for fill in next(part for part in parts.everything if part.name == "profiler").reporters:
        fill(state)
    print(json.dumps(state.get("profile")), flush=True)


def run(count):
    for _ in range(count):
        step()
    show()


def main():
    reporter.PERIOD_SECONDS = 0.01
    ask(1, 2, world_ranks=[1])
    run(5)

    ask(2, 3)
    run(6)
    if not hasattr(torch, "profiler"):
        return

    ask(3, 1)
    with torch.profiler.profile() as own:
        run(3)
    assert sum(event.name == "aten::sum" for event in own.events()) >= 3

    ask(4, 1)
    with torch.profiler.profile(schedule=torch.profiler.schedule(wait=0, warmup=1, active=1)) as own:
        run(3)
        own.step()
        step()

    ask(5, 100)
    step()
    with torch.profiler.profile() as own:
        run(2)
    assert sum(event.name == "aten::sum" for event in own.events()) >= 2

    subprocess.run([sys.executable, __file__, "restarted"], check=True)

    open(os.path.join(os.environ["RINGSIDE_ARTIFACTS"], "file"), "w").close()
    ask(6, 1, folder="file/6")
    run(3)

    ask(7, 100)
    step()
    step()
    limit = getattr(profiler, "LONGEST_SECONDS", None)
    profiler.LONGEST_SECONDS = 0
    with torch.no_grad():
        for batch in torch.utils.data.DataLoader(torch.ones(2, 4)):
            model(batch)
    profiler.LONGEST_SECONDS = limit
    show()

    ask(8, 100)
    step()
    step()


def restarted():
    reporter.PERIOD_SECONDS = 0.01
    await_ask(5)
    while not os.path.exists(reporter.files + ".json"):
        time.sleep(0.005)
    run(3)


if sys.argv[1:] == ["restarted"]:
    restarted()
else:
    main()
