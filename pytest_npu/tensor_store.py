"""A file of tensors, written and read one record at a time. It must stay valid Python 3.7.

A record is a JSON value and some named arrays. On disk it is the length of its header, a checksum
of the header and one of the arrays, then the header, then the arrays' bytes.
"""

from __future__ import annotations

import json
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

_PREFIX = struct.Struct("<III")


class DamagedRecord(OSError):
    pass


def write_record(file: IO[bytes], about: object, tensors: Mapping[str, Any]) -> None:
    arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    layout = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    header = json.dumps([about, layout]).encode()
    file.write(_PREFIX.pack(len(header), zlib.crc32(header), _checksum(arrays)) + header)
    for array in arrays.values():
        file.write(_bytes_of(array))


def read_record(file: IO[bytes]) -> tuple[Any, dict[str, Any]]:
    prefix = file.read(_PREFIX.size)
    if len(prefix) == _PREFIX.size:
        length, header_checksum, checksum = _PREFIX.unpack(prefix)
        header = file.read(min(length, os.fstat(file.fileno()).st_size))
        if header and zlib.crc32(header) == header_checksum:
            about, layout = json.loads(header)
            arrays = {name: np.empty(shape, dtype) for name, dtype, shape in layout}
            sizes = [file.readinto(_bytes_of(array)) for array in arrays.values()]  # type: ignore[attr-defined]
            if sizes == [a.nbytes for a in arrays.values()] and _checksum(arrays) == checksum:
                return about, arrays
    raise DamagedRecord(f"{file.name} is damaged or cut short")


def read_records(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    with path.open("rb") as file:
        while file.peek(1):
            yield read_record(file)


def _bytes_of(array: Any) -> Any:
    return array.reshape(-1).view(np.uint8)


def _checksum(arrays: Mapping[str, Any]) -> int:
    checksum = 0
    for array in arrays.values():
        checksum = zlib.crc32(_bytes_of(array), checksum)
    return checksum
