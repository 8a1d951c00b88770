"""Prints what the probe makes of a flight recorder's dump on NCCL. The dump is modelled on PyTorch's source."""

from __future__ import annotations

import json
from typing import Any

from ringside_probe import collectives, groups, recorder


def entry(name: str, collective: int, transfer: int, state: str) -> dict[str, Any]:
    return {
        "process_group": ["7", "mesh_pp"],
        "profiling_name": "nccl:" + name,
        "collective_seq_id": collective,
        "p2p_seq_id": transfer,
        "state": state,
        "retired": False,
        "input_sizes": [[32, 64]],
        "input_dtypes": ["BFloat16"],
    }


ENTRIES = [
    entry("all_reduce", 1, 0, "completed"),
    # The parts of a batch never complete. Only its end does.
    entry("send 1->2", 1, 1, "scheduled"),
    entry("coalesced", 1, 1, "completed"),
    entry("send 1->2", 1, 2, "scheduled"),
    entry("recv 1<-0", 1, 2, "scheduled"),
    entry("coalesced", 1, 2, "started"),
    entry("_reduce_scatter_base", 2, 2, "scheduled"),
    entry("all_to_all", 3, 2, "scheduled"),
]

source = recorder.Recorder("nccl", lambda *_: json.dumps({"entries": ENTRIES}))
for call in collectives.Recorded(source, [groups.Counter("7", "nccl", None, [10, 20, 30])]).unfinished:
    print(call.name, call.number, call.peer, call.shape, sep="|")
