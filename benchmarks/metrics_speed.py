#!/usr/bin/env python3
"""Compares the ingest and the chart query of series with MLflow's, both on SQLite. Exits 1 if a target is missed."""

import json
import os
import random
import signal
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import local_cluster
import peers

BATCH = 1000
POINTS = 100_000
CHART_POINTS = 2500
SPIKE = 31_337
NAN = 77_777
MLFLOW = "/api/2.0/mlflow"


def batches(count: int) -> Iterator[list[tuple[int, float | str]]]:
    """A noisy loss that no encoding can shrink, with one spike and one NaN."""
    rng = random.Random(1)
    planted: dict[int, float | str] = {SPIKE: 1e6, NAN: "NaN"}
    for first in range(1, count, BATCH):
        yield [(step, planted.get(step, 9 / step**0.2 + rng.random())) for step in range(first, first + BATCH)]


def ingest(api: peers.Connection, path: str, bodies: list[bytes]) -> float:
    """Returns points a second."""
    began = time.monotonic()
    for body in bodies:
        api.call("POST", path, body)
    return len(bodies) * BATCH / (time.monotonic() - began)


def query_ms(api: peers.Connection, path: str, times: int) -> float:
    samples = []
    for _ in range(times):
        began = time.monotonic()
        api.call("GET", path)
        samples.append(1e3 * (time.monotonic() - began))
    return statistics.median(samples)


def ringside(cluster: local_cluster.Cluster, count: int) -> tuple[float, float]:
    api = cluster.connect()
    path = f"/api/v1/runs/{cluster.run('bench', 'all_reduce', '-e8')}/metrics"
    rate = ingest(
        api, path, [json.dumps({"series": [{"name": "loss", "points": points}]}).encode() for points in batches(count)]
    )
    path += f"?name=loss&max_points={CHART_POINTS}"
    chart = api.json("GET", path)["series"][0]["points"]
    if [SPIKE, 1e6] not in chart or [NAN, "NaN"] not in chart or len(chart) > CHART_POINTS:
        sys.exit("The chart lost its spike or its NaN.")
    return rate, query_ms(api, path, 21)


def stored_bytes(database: Path) -> int:
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as db:
        return int(db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0])


@contextmanager
def mlflow_server(prefix: Path, folder: str) -> Iterator[peers.Connection]:
    command = [f"{prefix}/bin/mlflow", "server", "--workers=1", f"--backend-store-uri=sqlite:///{folder}/mlflow.db"]
    env = {**os.environ, "MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(
        command, env=env, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    ) as server:
        try:
            while server.poll() is None:
                try:
                    yield peers.Connection("127.0.0.1:5000")
                    return
                except ConnectionRefusedError:
                    time.sleep(0.2)
            sys.exit("MLflow did not start.")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)


def mlflow(api: peers.Connection) -> tuple[float, float]:
    run = api.json("POST", f"{MLFLOW}/runs/create", b'{"experiment_id": "0"}')["run"]["info"]["run_id"]
    metrics = (
        [{"key": "loss", "step": step, "value": value, "timestamp": step} for step, value in points]
        for points in batches(POINTS)
    )
    rate = ingest(
        api, f"{MLFLOW}/runs/log-batch", [json.dumps({"run_id": run, "metrics": batch}).encode() for batch in metrics]
    )
    # What MLflow's own charts ask for.
    return rate, query_ms(
        api,
        f"/ajax-api/2.0/mlflow/metrics/get-history-bulk-interval?run_ids={run}&metric_key=loss&max_results={CHART_POINTS}",
        5,
    )


def main() -> None:
    prefix = peers.prefix("-mlflow", ["python=3.12", "mlflow"])
    peers.isolate()
    print(f"{peers.machine()}; MLflow {peers.version(prefix, 'mlflow')}")
    with tempfile.TemporaryDirectory() as folder:
        with local_cluster.up(Path(folder), workers=1, slots=1) as cluster:
            rate, short = ringside(cluster, POINTS)
            before = stored_bytes(Path(folder, "data/ringside.db"))
            _, long = ringside(cluster, 10 * POINTS)
            size = (stored_bytes(Path(folder, "data/ringside.db")) - before) / (10 * POINTS)
        with mlflow_server(prefix, folder) as api:
            their_rate, their_query = mlflow(api)
    met = peers.judge("ingest", f"{rate:,.0f} points/s", f"MLflow {their_rate:,.0f}", rate / their_rate, 25)
    met &= peers.judge("on disk", f"{size:.1f} bytes a point", "limit 20", 20 / size, 1)
    met &= peers.judge("chart of 100,000", f"{short:.1f} ms", f"MLflow {their_query:.0f} ms", their_query / short, 100)
    met &= peers.judge("chart of 1,000,000", f"{long:.1f} ms", f"limit {3 * short:.1f} ms", 3 * short / long, 1)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
