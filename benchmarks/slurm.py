"""A real Slurm of two nodes with four CPUs each, on this machine. It needs root, and a network of its own."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import peers

CONFIG = """
ClusterName=peer
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={dir}/munge.sock
StateSaveLocation={dir}/state
SlurmdSpoolDir={dir}/spool-%n
SlurmctldPidFile={dir}/slurmctld.pid
SlurmdPidFile={dir}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=4
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port=17002 CPUs=4
PartitionName=all Nodes=n1,n2 Default=YES State=UP
"""


@contextmanager
def up(folder: Path) -> Iterator[None]:
    """Runs the daemons, and points Slurm's commands at them."""
    peers.output(["ip", "address", "replace", "10.0.0.1/32", "dev", "lo"])  # Slurm resolves nothing without one
    (folder / "slurm.conf").write_text(CONFIG.format(dir=folder, host=socket.gethostname().split(".")[0]))
    (folder / "munge.key").write_bytes(os.urandom(64))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    munge = [
        f"--{name}={folder}/munge.{end}"
        for name, end in [("socket", "sock"), ("key-file", "key"), ("pid-file", "pid"), ("seed-file", "seed")]
    ]
    log = folder / "slurm.log"
    with ExitStack() as stack:
        out = stack.enter_context(log.open("w"))
        for daemon in (["munged", "-Ff", *munge], ["slurmctld", "-D"], ["slurmd", "-DNn1"], ["slurmd", "-DNn2"]):
            stack.callback(stack.enter_context(subprocess.Popen(daemon, stdout=out, stderr=out)).terminate)
            time.sleep(0.3)
        deadline = time.monotonic() + 30
        while (
            subprocess.run(["sinfo", "-ho", "%D %t"], capture_output=True, text=True, check=False).stdout != "2 idle\n"
        ):
            if time.monotonic() > deadline:
                sys.exit(f"Slurm did not get ready:\n{log.read_text()}")
            time.sleep(0.1)
        yield


if __name__ == "__main__":  # for tests, which give a folder and end the process
    with up(Path(sys.argv[1])):
        print("Slurm is ready", flush=True)
        signal.pause()
