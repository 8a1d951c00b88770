"""Reads where the main thread stands."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any

MOST_FRAMES = 100
OWN_FOLDER = os.path.dirname(os.path.dirname(__file__))
STANDARD_LIBRARY = os.path.dirname(os.__file__)


def is_library(path: str) -> bool:
    return path.startswith((STANDARD_LIBRARY, "<frozen")) or "/site-packages/" in path or "/dist-packages/" in path


def main_thread() -> list[dict[str, Any]]:
    """Returns its frames, innermost first, without the probe's own."""
    frames: list[dict[str, Any]] = []
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame is not None and len(frames) < MOST_FRAMES:
        path = frame.f_code.co_filename
        if not path.startswith(OWN_FOLDER):
            function = frame.f_code.co_name
            frames.append({"file": path, "line": frame.f_lineno, "function": function, "library": is_library(path)})
        frame = frame.f_back
    return frames
