#!/usr/bin/env python3
"""Measures the peak resident memory of real ranks at each stage of ZeRO, as the kernel counts it.

Exits 1 unless the largest rank at stage 3 takes at most half of what the smallest takes at stage 0.
"""

import json
import re
import struct
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import local_cluster
import peers

RANKS = 4
TOKENS = 128
MASKED = 20
STEPS = 3
TARGET = 0.5
CONFIG = {"hidden_size": 512, "num_hidden_layers": 8, "intermediate_size": 2048, "vocab_size": 8192}


def write_rows(path: Path) -> None:
    """Writes a step's rows as safetensors. The built-in ones would be shorter than TOKENS."""
    row = {
        "input_ids": [1 + 61 * i for i in range(TOKENS)],
        "input_mask": [1] * TOKENS,
        "segment_ids": [2 * i // TOKENS for i in range(TOKENS)],
        "masked_lm_positions": [1 + 6 * i for i in range(MASKED)],
        "masked_lm_ids": [7 * i for i in range(MASKED)],
        "next_sentence_labels": [1],
    }
    header = {}
    body = b""
    for name, values in row.items():
        content = struct.pack(f"<{len(values)}h", *values) * RANKS
        shape = [RANKS, len(values)] if len(values) > 1 else [RANKS]
        header[name] = {"dtype": "I16", "shape": shape, "data_offsets": [len(body), len(body) + len(content)]}
        body += content
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)


def note_peaks(folder: Path, peaks: dict[str, int]) -> None:
    """Records the high-water mark, in KiB, of each rank whose job lies in folder."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            arguments = (process / "cmdline").read_text(errors="replace").split("\0")
            ours = arguments[1:2] == ["rank"] and arguments[2].startswith(str(folder))
            if ours and (mark := re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())):
                peaks[process.name] = int(mark[1])
        except OSError:
            pass  # it has ended


def measure(cluster: local_cluster.Cluster, folder: Path, stage: int) -> tuple[list[float], float]:
    """Returns each rank's peak and rank 0's state_bytes, in MiB, from its start until it has saved the model."""
    peaks: dict[str, int] = {}
    with ThreadPoolExecutor() as pool:
        run = pool.submit(cluster.run, "submit", folder / "spec.json", f"--set=train.zero={stage}")
        while not run.done():
            note_peaks(folder, peaks)
            time.sleep(0.002)
    series = cluster.get(f"runs/{run.result()}/metrics?name=state_bytes")["series"]
    if len(peaks) != RANKS:
        sys.exit(f"Saw {len(peaks)} of the {RANKS} ranks in /proc.")
    return sorted(peak / 2**10 for peak in peaks.values()), series[0]["points"][0][1] / 2**20


def main() -> int:
    peers.isolate()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        write_rows(folder / "rows.safetensors")
        train = {
            "model": "bert",
            "config": CONFIG,
            "data": {"path": "rows.safetensors"},
            "batch_size": 1,
            "steps": STEPS,
        }
        (folder / "spec.json").write_text(json.dumps({"kind": "train", "ranks_per_node": RANKS, "train": train}))
        with local_cluster.up(folder, workers=1, slots=RANKS) as cluster:
            results = [measure(cluster, folder, stage) for stage in range(4)]
    least = results[0][0][0]
    print(peers.machine())
    print("zero  state MiB  peak resident MiB  largest / stage 0's smallest")
    for stage, (peaks, state) in enumerate(results):
        print(f"{stage:4}  {state:9.0f}  {peaks[0]:10.0f} to {peaks[-1]:3.0f}  {peaks[-1] / least:28.2f}")
    return 0 if results[3][0][-1] <= TARGET * least else 1


if __name__ == "__main__":
    sys.exit(main())
