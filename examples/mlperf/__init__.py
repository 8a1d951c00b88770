"""The readers of MLPerf BERT's files, for convert_mlperf_hdf5.py."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


class BadFile(Exception):
    """A file or folder cannot be converted. The message is to follow its path."""


def some(names: list[str]) -> str:
    """Lists the first few of what may be thousands of names."""
    shown = ", ".join(names[:3])
    return shown if len(names) <= 3 else f"{shown} and {len(names) - 3} more"
