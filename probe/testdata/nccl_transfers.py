"""Prints what the probe makes of a receive on a model of an NCCL group, without a flight recorder and with one."""

from __future__ import annotations

import json
import threading

from ringside_probe import calls, collectives, groups, recorder

ENTRY = {
    "process_group": ["7", "mesh_pp"],
    "profiling_name": "nccl:recv 1<-0",
    "collective_seq_id": 1,
    "p2p_seq_id": 1,
    "state": "started",
    "retired": False,
}


class Group:
    pass


class Work:
    pass


def receive() -> Work:
    work = Work()
    begun = watcher.begin_transfer("recv", True, group, [], 0)
    if begun is not None:
        watcher.end_transfer(begun, work)
    return work


def show(case: str, recorders: list[recorder.Recorder]) -> None:
    wait = collectives.Observer(watcher, recorders).current_wait([], [counter], 10)
    print(case + ":", "waiting" if wait.waiting else "unconfirmed" if wait.unconfirmed else "nothing")


group = Group()
counter = groups.Counter("7", "nccl", None, [10, 20, 30])
groups._counters[group] = [counter]
watcher = calls.Watcher(Work)
source = recorder.Recorder("nccl", lambda *_: json.dumps({"entries": [ENTRY]}))
source.status = [(1, 0)]

show("no transfer", [])
posted = receive()
show("no recorder", [])
show("posted", [source])
watcher.begin_wait(posted)
show("awaited", [source])
listener = threading.Thread(target=receive)
listener.start()
listener.join()
show("by a listener", [source])
