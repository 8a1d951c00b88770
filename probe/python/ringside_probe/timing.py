from __future__ import annotations

from .parts import Part


def install(part: Part) -> None:
    pass
