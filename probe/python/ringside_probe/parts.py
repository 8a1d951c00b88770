"""Keeps a failure of the probe from reaching the script: the part that fails turns off."""

from __future__ import annotations

from typing import Any, Callable

from . import signals

AfterImport = Callable[[str, Callable[[], None]], None]

everything: list[Part] = []


def describe(error: Exception) -> str:
    """Keeps more than the worker shows, so that the worker can mask a secret before it cuts the text."""
    try:
        return f"{type(error).__name__}: {error}"[:10_000]
    except Exception:
        return type(error).__name__


class Part:
    """One thing that the probe observes."""

    def __init__(self, name: str, after_import: AfterImport) -> None:
        self.name = name
        self.on = True
        self.error = ""
        self.reporters: list[Callable[[dict[str, Any]], None]] = []
        self._after_import = after_import
        everything.append(self)

    def fail(self, error: Exception) -> None:
        """Turns the part off, unless the error is that of a signal handler, which it raises."""
        signals.pass_on(error)
        self.on = False
        self.error = describe(error)

    def guard(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Returns a function that raises no error of its own, and does nothing once the part is off."""

        def guarded(*args: Any, **kwargs: Any) -> Any:
            if not self.on:
                return None
            try:
                return function(*args, **kwargs)
            except Exception as error:
                self.fail(error)
                return None

        return guarded

    def after_import(self, module: str, callback: Callable[[], None]) -> None:
        self._after_import(module, self.guard(callback))

    def on_report(self, fill: Callable[[dict[str, Any]], None]) -> None:
        """Has the probe's thread call fill before each report, and once at exit, to add fields to the state."""
        self.reporters.append(self.guard(fill))


def turn_all_off() -> None:
    for part in everything:
        part.on = False


def turn_all_on() -> None:
    """Leaves off those that have failed."""
    for part in everything:
        part.on = not part.error
