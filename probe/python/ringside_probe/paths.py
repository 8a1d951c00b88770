"""Finds the files through which the probe talks to its worker."""

from __future__ import annotations

import os

from . import signals


def node_variables() -> dict[str, str]:
    """Returns the variables as this node's worker set them.

    Under launch: leader, a launcher may replace them with the first node's. The oldest ancestor still has this node's.
    """
    variables = dict(os.environ)
    pid = os.getppid() if "RINGSIDE_SSH_SOCKET" in variables else 0
    with signals.suppress(OSError):
        while pid > 1:
            with open(f"/proc/{pid}/environ", "rb") as file:
                entries = [entry.partition("=") for entry in os.fsdecode(file.read()).split("\0")]
            inherited = {name: value for name, _, value in entries}
            if "RINGSIDE_PROBE_DIR" not in inherited:
                break
            variables = inherited
            pid = int(stat_fields(str(pid))[4])
    return variables


def stat_fields(process: str) -> dict[int, bytes]:
    """Returns the fields of /proc/PID/stat after the name, by their numbers in proc(5)."""
    with open(f"/proc/{process}/stat", "rb") as file:
        return dict(enumerate(file.read().rpartition(b")")[2].split(), 3))


_variables = node_variables()
folder = _variables.get("RINGSIDE_PROBE_DIR", "")
steps = _variables.get("RINGSIDE_PROBE_STEPS", "")
logged = _variables.get("RINGSIDE_PROBE_LOGGED", "")
artifacts = _variables.get("RINGSIDE_ARTIFACTS", "")
