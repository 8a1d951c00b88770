#!/usr/bin/env python3
"""Measures the dashboard in Chromium: opening a very long run, and its memory while a run streams.

It needs node, chromium and `npm ci` in web/.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import local_cluster
import peers

STEPS = 1_000_000
LINE = 'printf "step %d loss %.5f\\n", i, 1 / sqrt(i) + rand() / 100'
LONG = f"BEGIN {{ for (i = 1; i <= {STEPS}; i++) {LINE} }}"
LINES_A_SECOND = 1000
ENDLESS = f'BEGIN {{ for (i = 1; ; i++) {{ {LINE}; if (i % {LINES_A_SECOND // 10} == 0) system("sleep 0.1") }} }}'


def browse(cluster: local_cluster.Cluster, chromium: str, run: str, task: str, amount: int) -> list[Any]:
    script = peers.HERE.parent / "web" / "e2e" / "measure.js"
    url = f"http://{local_cluster.ADDRESS}/runs/{run}"
    printed = peers.output(["node", script, chromium, url, task, str(amount)], {"RINGSIDE_TOKEN": cluster.token})
    return [json.loads(line) for line in printed.splitlines() if line.startswith("{")]


def opening(cluster: local_cluster.Cluster, chromium: str, turns: int) -> None:
    run = cluster.run("run", "--", "awk", LONG)
    points = sum(len(series["points"]) for series in cluster.get(f"runs/{run}/metrics?name=loss")["series"])
    last = cluster.get(f"runs/{run}/log-lines?from_line={STEPS}")["lines"]
    if points != STEPS or [line["number"] for line in last] != [STEPS]:
        sys.exit(f"The server holds {points} points, and its log ends with {last}; both should reach {STEPS}.")
    loads = browse(cluster, chromium, run, "open", turns)
    print(f"A run with {STEPS:,} points and {STEPS:,} log lines, {turns} times with an empty cache:")
    for key, words in [("open", "until the curve and the log's end show"), ("search", "to search the whole log")]:
        times = [load[key] for load in loads]
        print(f"  {words}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")
    print(f"  the page's own files: {max(load['files'] for load in loads) / 1000:.0f} kB, none from another host")


def streaming(cluster: local_cluster.Cluster, chromium: str, seconds: int) -> None:
    run = peers.output(
        [cluster.program, "run", "--detach", "--", "awk", ENDLESS],
        {"RINGSIDE_SERVER": f"http://{local_cluster.ADDRESS}", "RINGSIDE_TOKEN": cluster.token},
    ).strip()
    print(f"A run that prints about {LINES_A_SECOND:,} lines and points a second:")
    for sample in browse(cluster, chromium, run, "stream", seconds):
        print(f"  {sample['seconds']:4} s  step {sample['step']:7,}  heap {sample['heap'] / 1e6:5.1f} MB  {sample['nodes']} DOM nodes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5, help="how often to open the long run")
    parser.add_argument("--seconds", type=int, default=180, help="how long to watch the streaming run")
    args = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("This benchmark needs chromium, which was not found.")
    peers.isolate()
    with tempfile.TemporaryDirectory() as folder, local_cluster.up(Path(folder), workers=1, slots=2) as cluster:
        print(peers.machine())
        opening(cluster, chromium, args.turns)
        sys.stdout.flush()
        streaming(cluster, chromium, args.seconds)


if __name__ == "__main__":
    main()
