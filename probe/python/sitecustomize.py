"""Starts Ringside's probe once this process has imported torch, and runs the sitecustomize that this file hides.

Every Python that a rank starts loads this file, so it imports nothing that Python has not loaded already.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))


class ImportWatcher:
    """Calls a function once a module has been imported."""

    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callable[[], None]]] = {}

    def after_import(self, name: str, callback: Callable[[], None]) -> None:
        if name in sys.modules:
            callback()
        else:
            self.callbacks.setdefault(name, []).append(callback)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.callbacks:
            return None
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                self.watch(name, spec.loader)
                return spec
        return None

    def watch(self, name: str, loader: Any) -> None:
        if not hasattr(loader, "exec_module") or isinstance(loader, type):
            return
        execute = loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            for callback in self.callbacks.pop(module.__name__, []):
                callback()

        loader.exec_module = exec_module


def start_probe() -> None:
    try:
        import ringside_probe

        ringside_probe.start(watcher.after_import)
    except Exception:
        pass  # The script goes on without a probe.


def run_hidden_sitecustomize() -> None:
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if os.path.abspath(entry) != HERE])
    if spec is None or spec.loader is None:
        return
    from importlib.util import module_from_spec

    module = module_from_spec(spec)
    sys.modules["sitecustomize"] = module
    spec.loader.exec_module(module)


watcher = ImportWatcher()
if os.environ.get("RINGSIDE_PROBE_DIR"):
    sys.meta_path.insert(0, watcher)
    watcher.after_import("torch", start_probe)
run_hidden_sitecustomize()
