"""Stands in for a training script. It prints each SIGUSR1 that it or a helper gets, and ends once the file go exists."""

import multiprocessing
import os
import signal
import sys
import time
from multiprocessing.synchronize import Event


def say(text: str) -> None:
    os.write(1, f"{text}\n".encode())


def until_go(started: Event) -> None:
    started.set()
    while not os.path.exists("go"):
        time.sleep(0.01)


def on_signal(*_: object) -> None:
    say("trainer got it" if multiprocessing.parent_process() is None else "helper got it")


signal.signal(signal.SIGUSR1, on_signal)

if __name__ == "__main__":
    helpers = []
    for method in sys.argv[1:]:
        context = multiprocessing.get_context(method)
        started = context.Event()
        helpers.append(context.Process(target=until_go, args=(started,)))  # type: ignore[attr-defined]
        helpers[-1].start()
        started.wait()
    say("ready")
    while not os.path.exists("go"):
        time.sleep(0.01)
    for helper in helpers:
        helper.join()
        if helper.exitcode != 0:
            say("helper died")
