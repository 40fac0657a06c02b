"""What the readers of dumps share."""

import re
from collections.abc import Iterable
from pathlib import Path

from pytest_npu.errors import InputError
from pytest_npu.tensors import Array


def file_name(tensor: str) -> str:
    """A tensor's name as a file can bear it, without an ending."""
    return re.sub(r"[^A-Za-z0-9_.-]|^\.", "_", tensor)


def numbers(array: Array, place: object) -> Array:
    if array.dtype.kind not in "fiub":
        raise InputError(f"{place} holds {array.dtype} where numbers are expected")
    return array


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """2 comes before 10."""

    def key(path: Path) -> tuple[list[int | str], str]:
        parts = re.split(r"([0-9]+)", str(path))
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)

    return sorted(paths, key=key)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
