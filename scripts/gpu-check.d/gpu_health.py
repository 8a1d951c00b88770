"""Checks doctor, telemetry and diagnose against what the machine really has."""

from __future__ import annotations

import json
import time
from typing import Any

from gpu_cluster import Cluster, Failure

# What any working GPU reports.
PLAUSIBLE = {"gpu_use": (0, 100), "gpu_temperature": (5, 105), "gpu_power": (1, 3000), "gpu_memory_used": (0, 2**41)}
DIAGNOSIS_SECONDS = 60
STAND_IN_SIZES = ["diagnose.bytes=64K", "diagnose.matrix=32", "diagnose.memory=1M"]


def doctor(cluster: Cluster) -> str:
    results = cluster.command(["doctor", "--json"])
    lines = [f"{r['result']} {r['name']}: {r['detail']}" for r in results if r["result"] in ("warning", "failed")]
    if any(r["result"] == "failed" for r in results):
        raise Failure("\n".join(lines))
    return "\n".join([f"{len(results)} checks, none failed", *lines])


def telemetry(cluster: Cluster) -> str:
    while not (series := cluster.get("nodes/whole/telemetry")["series"]) or len(series[0]["points"]) < 2:
        time.sleep(0.1)
    latest = {(s["name"], s.get("device")): float(s["points"][-1][1]) for s in series}
    for gpu in cluster.gpus:
        for name, (least, most) in PLAUSIBLE.items():
            value = latest.get((name, gpu))
            if value is None or not least <= value <= most:
                raise Failure(f"GPU {gpu}'s {name} is {value}, and should be from {least} to {most}")
    node = cluster.describe("whole")
    findings = [f"{finding['code']}: {finding['detail']}" for finding in node["health"]]
    if node["state"] != "ready" or node.get("faults"):
        raise Failure("\n".join(["the worker finds a fault", *findings]))
    first = [f"{name} {value:g}" for (name, gpu), value in latest.items() if gpu == cluster.gpus[0]]
    return "\n".join([", ".join(first), *findings])


def judged(run: Any, allowed: tuple[str, ...] = ("passed",)) -> list[Any]:
    nodes: list[Any] = (run.get("diagnosis") or {}).get("nodes", [])
    if not nodes or any(node["verdict"] not in allowed for node in nodes):
        raise Failure(f"the run {run['state']}: {run['reason']}")
    return nodes


def diagnose(cluster: Cluster, stand_in: bool, soak: bool) -> str:
    """Diagnoses the machine as one node."""
    settings = [*(STAND_IN_SIZES if stand_in else []), *([f"diagnose.soak={1 if stand_in else 15}s"] if soak else [])]
    began = time.monotonic()
    (node,) = judged(cluster.run(["diagnose"], len(cluster.gpus), settings))
    seconds = time.monotonic() - began
    figures = node.get("gpus", {})
    expected = ["tensor_tflops", "memory_bytes", "host_gbps", *(["celsius"] if soak else [])]
    if missing := [name for name in expected if name not in figures]:
        raise Failure(f"it passed without measuring {', '.join(missing)}")
    if not soak and seconds > DIAGNOSIS_SECONDS:
        raise Failure(f"it took {seconds:.0f} s, and should take under {DIAGNOSIS_SECONDS}")
    return "\n".join(["no fault" if stand_in else f"no fault; {json.dumps(figures)}", *node.get("notes", [])])


def diagnose_pairs(cluster: Cluster, stand_in: bool) -> str:
    """Takes three workers for three nodes. They may share a GPU, so their speeds say nothing."""
    settings = STAND_IN_SIZES if stand_in else ["diagnose.bytes=8M", "diagnose.memory=1G"]
    run = cluster.run(["diagnose"], 3, [*settings, "diagnose.inject_wrong=1"], apart=True)
    verdicts = [node["verdict"] for node in judged(run, ("passed", "slow", "wrong"))]
    pairs = [pair for pair in run["diagnosis"]["pairs"] if pair["busbw"] > 0]
    if [verdict == "wrong" for verdict in verdicts] != [False, True, False] or len(pairs) != 3:
        raise Failure(f"the verdicts are {verdicts}, and {len(pairs)} of 3 pairs were measured")
    return f"named the drilled node, and measured 3 pairs over {run['fabric'].get('network')}"
