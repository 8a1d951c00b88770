"""Measure an idle worker's anonymous memory and CPU use, with its waiting supervisor's: idle_worker.py PATH/TO/ringside [SECONDS]."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def anonymous_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * 1024 / 1e6


def children(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for listed in lists for child in listed.read_text().split()]


def main() -> None:
    program = sys.argv[1]
    seconds = float(sys.argv[2]) if len(sys.argv) > 2 else 60
    token = os.urandom(16).hex()
    env = {**os.environ, "RINGSIDE_WORKER_TOKEN": token, "RINGSIDE_TOKEN": token}
    with tempfile.TemporaryDirectory() as data:
        command = [program, "server", "--data", f"{data}/server", "--listen", "127.0.0.1:0"]
        started = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)]
        try:
            assert started[0].stdout is not None
            url = started[0].stdout.readline().split()[-1]
            log = Path(data, "kernel.log")
            log.touch()
            command = [program, "worker", "--server", url, "--data", f"{data}/worker", "--kernel-log", str(log)]
            started.append(subprocess.Popen(command, env=env, text=True))
            time.sleep(5)
            (supervisor,) = children(started[1].pid)
            pids = {"worker": started[1].pid, "supervisor": supervisor}
            before = {pid: cpu_seconds(pid) for pid in pids.values()}
            time.sleep(seconds)
            for name, pid in pids.items():
                share = (cpu_seconds(pid) - before[pid]) / seconds
                print(f"{name}: {anonymous_mb(pid):.1f} MB of anonymous memory, {share:.2%} of a core")
        finally:
            for process in reversed(started):
                process.terminate()
                process.wait()


if __name__ == "__main__":
    main()
