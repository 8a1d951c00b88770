"""Starts Ringside's probe once this process has imported torch, and runs the sitecustomize that this file hides.

Every Python that a rank starts loads this file, even 2.7. So its types are in comments, and it imports nothing
that Python has not loaded already.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable  # noqa: F401

HERE = os.path.dirname(os.path.abspath(__file__))


class ImportWatcher:
    """Calls a function once a module has been imported."""

    starts_ringside_probe = True

    def __init__(self):
        # type: () -> None
        self.callbacks = {}  # type: dict[str, list[Callable[[], None]]]
        self.finding = set()  # type: set[str]

    def after_import(self, name, callback):
        # type: (str, Callable[[], None]) -> None
        if name in sys.modules and name not in self.callbacks:
            callback()
        else:
            self.callbacks.setdefault(name, []).append(callback)

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name not in self.callbacks or name in self.finding:
            return None
        self.finding.add(name)  # Another finder may ask all the others too.
        try:
            for finder in sys.meta_path:
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    self.watch(spec.loader)
                    return spec
            return None
        finally:
            self.finding.discard(name)

    def watch(self, loader):
        # type: (Any) -> None
        if not hasattr(loader, "exec_module") or not hasattr(loader, "__dict__") or isinstance(loader, type):
            return
        execute = loader.exec_module

        def exec_module(module):
            # type: (Any) -> None
            execute(module)
            for callback in self.callbacks.pop(module.__name__, []):
                callback()

        loader.exec_module = exec_module


def start_probe():
    # type: () -> None
    try:
        load_probe().start(watcher.after_import)
    except Exception as error:
        pass_on = getattr(sys.modules.get("ringside_probe.signals"), "pass_on", None)
        if pass_on is not None:
            pass_on(error)
        report_failure(error)


def load_probe():
    # type: () -> Any
    """Imports the package by its path, since the script may have changed sys.path."""
    if sys.version_info < (3, 7):  # noqa: UP036
        raise RuntimeError("the probe needs Python 3.7 or later, and this is " + sys.version.split()[0])
    if "ringside_probe" not in sys.modules:
        from importlib.util import module_from_spec, spec_from_file_location

        path = os.path.join(HERE, "ringside_probe", "__init__.py")
        spec = spec_from_file_location("ringside_probe", path)  # type: Any
        sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    return sys.modules["ringside_probe"]


def report_failure(error):
    # type: (Exception) -> None
    try:
        import json

        state = {"pid": os.getpid(), "off": {"probe": type(error).__name__ + ": " + str(error)}}
        with open(os.path.join(folder, str(os.getpid()) + ".json"), "w") as file:
            json.dump(state, file)
    except Exception:
        pass  # The worker sees that a PyTorch process has no probe.


def run_hidden_sitecustomize():
    # type: () -> None
    """Imports sitecustomize as Python would have without this folder. Python reports its errors as usual."""
    places = [place for place, entry in enumerate(sys.path) if os.path.abspath(entry) == HERE]
    if len(places) != 1:
        return
    entry = sys.path.pop(places[0])
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)
        sys.path.insert(places[0], entry)


folder = os.environ.get("RINGSIDE_PROBE_DIR", "")
watcher = ImportWatcher()
# A launcher may have added another node's copy of this folder to the path.
has_watcher = any(hasattr(finder, "starts_ringside_probe") for finder in sys.meta_path)
if folder and sys.version_info >= (3, 4) and not has_watcher:
    sys.meta_path.insert(0, watcher)
    watcher.after_import("torch", start_probe)
    # This module may be the one that imports torch. The probe then finds it in sys.modules before its end.
    watcher.after_import("transformers.trainer_callback", lambda: None)
run_hidden_sitecustomize()
