"""Work that several jobs of one run would repeat: decoding images, and calibrating.

It is only ever a saving. What cannot be stored, or read back whole, is done again.
A file is a row of records, each behind its length and checksum.
"""

import contextlib
import io
import json
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import astuple
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock

from pytest_npu.data.dataset import Sample
from pytest_npu.data.preprocessing import Canvas, Geometry
from pytest_npu.tensors import Tensors

MAX_SHARED_BYTES = 3 * 2**30
_HEAD = struct.Struct("<QI")


def _write(file: IO[bytes], about: object, tensors: Tensors) -> bool:
    record = io.BytesIO()
    record.write(json.dumps([about, list(tensors)]).encode() + b"\n")
    for array in tensors.values():
        np.save(record, array, allow_pickle=False)
    body = record.getbuffer()
    try:
        written = file.write(_HEAD.pack(len(body), zlib.crc32(body))) + file.write(body)
    except OSError:
        return False
    return written == _HEAD.size + len(body)


def _records(path: Path) -> Iterator[tuple[Any, Tensors]]:
    """Up to the first that is damaged."""
    with contextlib.suppress(OSError, struct.error), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while True:
            length, checksum = _HEAD.unpack(file.read(_HEAD.size))
            if not 0 < length < size or zlib.crc32(body := file.read(length)) != checksum:
                return
            record = io.BytesIO(body)
            about, names = json.loads(record.readline())
            yield about, {name: np.lib.format.read_array(record) for name in names}


def shared_tensors(path: Path, compute: Callable[[], Tensors]) -> Tensors:
    """Whoever comes second waits for the first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        for _, stored in _records(path):
            return stored
        tensors = compute()
        with contextlib.suppress(OSError), path.open("wb", buffering=0) as file:
            _write(file, None, tensors)
        return tensors


def shared_samples(
    path: Path, count: int | None, decode: Callable[[int | None], Iterator[Sample]]
) -> Iterator[Sample]:
    """The first `count` samples. The first job to go through them all leaves them for the rest."""
    done = 0
    for about, inputs in _records(path):
        if about is None:  # the last record, without which a file cut short would pass for whole
            return
        name, geometry = about
        yield Sample(name, inputs, geometry and _geometry(*geometry))
        if (done := done + 1) == count:
            return
    yield from islice(decode(count) if count else _stored_meanwhile(path, decode(None)), done, None)


def _geometry(size: Any, scale: Any, offset: Any, canvas: Any) -> Geometry:
    return Geometry(tuple(size), tuple(scale), tuple(offset), Canvas(*canvas))


def _stored_meanwhile(path: Path, samples: Iterator[Sample]) -> Iterator[Sample]:
    partial = path.with_suffix(f".{os.getpid()}")
    file: IO[bytes] | None = None
    try:
        with contextlib.suppress(OSError):
            _make_room(path.parent)
            file = partial.open("wb", buffering=0)
        for sample in samples:
            if file and not _append(file, sample):
                file.close()
                partial.unlink(missing_ok=True)
                file = None
            yield sample
        if file and _write(file, None, {}):
            with contextlib.suppress(OSError):
                partial.rename(path)
    finally:
        if file:
            file.close()
        partial.unlink(missing_ok=True)


def _append(file: IO[bytes], sample: Sample) -> bool:
    about = sample.name, sample.geometry and astuple(sample.geometry)
    return _write(file, about, sample.inputs) and file.tell() < MAX_SHARED_BYTES // 2


def _make_room(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    total = 0
    for path in sorted(folder.glob("*.samples"), key=lambda path: -path.stat().st_mtime):
        if (total := total + path.stat().st_size) > MAX_SHARED_BYTES // 2:
            path.unlink()
