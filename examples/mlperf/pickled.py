"""Reads a pickled dict of NumPy arrays, and runs nothing that the pickle names.

A pickle is a program that may call any function. Here the few names that arrays are pickled with stand for the
records below, and any other is refused. Not even NumPy's own functions are called, since they trust their arguments.
"""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from . import Array, BadFile


class PickledType:
    """What a pickle says of a numpy.dtype."""

    def __init__(self, code: str, *_: object) -> None:
        self.code = code
        self.byte_order = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class PickledArray:
    """What a pickle says of an array. It is decoded only on request, so unwanted ones are never copied."""

    def __init__(self, *_: object) -> None:
        """The arguments describe an empty array. The content comes as its state."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _version, self.shape, self.type, self.by_column, self.data = state

    def floats(self, name: str) -> Array:
        try:
            kind = self.type.byte_order + self.type.code
            if not re.fullmatch("[<>=]f[248]", kind):
                raise BadFile(f"has {name} of NumPy's type {kind!r}, not floats")
            data = self.data.encode("latin1") if isinstance(self.data, str) else self.data
            values = np.frombuffer(data, kind)
            return values.reshape(self.shape, order="F" if self.by_column else "C")
        except (AttributeError, TypeError, ValueError) as error:
            raise BadFile(f"is damaged in {name}: {error}") from error


def from_buffer(data: object, kind: PickledType, shape: tuple[int, ...], order: str) -> PickledArray:
    array = PickledArray()
    array.__setstate__((1, shape, kind, order == "F", data))
    return array


def scalar(kind: PickledType, data: object) -> PickledArray:
    return from_buffer(data, kind, (), "C")


def as_text(text: str = "", _encoding: str = "latin1") -> str:
    """Up to protocol 2, bytes are pickled as Latin-1 text. Encoding it all at once would double the memory."""
    return text


STAND_INS = {
    "numpy.dtype": PickledType,
    "numpy.ndarray": PickledArray,
    "numpy.core.multiarray._reconstruct": PickledArray,
    "numpy.core.multiarray.scalar": scalar,
    "numpy.core.numeric._frombuffer": from_buffer,  # protocol 5
    "_codecs.encode": as_text,
    "__builtin__.bytes": as_text,  # of an empty array
}


class ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        named = f"{module}.{name}"
        stand_in = STAND_INS.get(named.replace("numpy._core.", "numpy.core."))  # NumPy 2 renamed the package
        if stand_in is None:
            raise BadFile(f"is refused: it names {named!r}, and a checkpoint may hold only arrays. None of it was run")
        return stand_in


def load(path: Path) -> dict[str, PickledArray]:
    with path.open("rb") as file:
        try:
            content = ArrayUnpickler(file, encoding="latin1").load()  # the encoding is for Python 2's pickles
        except (BadFile, OSError):
            raise
        except MemoryError as error:
            raise BadFile("is damaged, or needs more memory than there is") from error
        except Exception as error:  # a damaged pickle can raise nearly anything
            if isinstance(error, EOFError) or "truncated" in str(error):
                size = path.stat().st_size
                raise BadFile(f"is cut off after {size} bytes, or is not a pickle; copy it again") from error
            raise BadFile(f"is damaged, or is not a pickle: {error}") from error
    if not isinstance(content, dict):
        raise BadFile("does not hold a dict from names to arrays")
    for name, value in content.items():
        if not isinstance(name, str) or not isinstance(value, PickledArray):
            raise BadFile(f"has the entry {name!r:.200}, which is not an array under a name")
    return content
