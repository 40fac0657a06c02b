"""Work that several jobs of one run would repeat: decoding images, and calibrating.

It is only ever a saving. What cannot be stored, or read back whole, is done again.
"""

import contextlib
import json
import os
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import astuple
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock

from pytest_npu.data.dataset import Sample
from pytest_npu.data.preprocessing import Canvas, Geometry
from pytest_npu.tensors import Tensors

MAX_SHARED_BYTES = 3 * 2**30


def shared_tensors(path: Path, compute: Callable[[], Tensors]) -> Tensors:
    """Whoever comes second waits for the first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        with contextlib.suppress(OSError, ValueError, zipfile.BadZipFile), np.load(path) as stored:
            names = json.loads(str(stored["arr_0"]))
            return {name: stored[f"arr_{index}"] for index, name in enumerate(names, 1)}
        tensors = compute()
        with contextlib.suppress(OSError), path.open("wb") as file:
            np.savez(file, json.dumps(list(tensors)), *tensors.values())
        return tensors


def shared_samples(
    path: Path, count: int | None, decode: Callable[[int | None], Iterator[Sample]]
) -> Iterator[Sample]:
    """The first `count` samples. The first job to go through them all leaves them for the rest."""
    try:
        file = path.open("rb")
    except OSError:
        yield from decode(count) if count else _stored_meanwhile(path, decode(None))
        return
    with file:
        size, done = os.fstat(file.fileno()).st_size, 0
        while file.tell() < size and done != count:
            name, inputs, geometry = json.loads(file.readline())
            arrays = {input_name: np.lib.format.read_array(file) for input_name in inputs}
            yield Sample(name, arrays, geometry and _geometry(*geometry))
            done += 1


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
        if file:
            with contextlib.suppress(OSError):
                partial.rename(path)
    finally:
        if file:
            file.close()
        partial.unlink(missing_ok=True)


def _append(file: IO[bytes], sample: Sample) -> bool:
    geometry = sample.geometry and astuple(sample.geometry)
    try:
        file.write(json.dumps([sample.name, list(sample.inputs), geometry]).encode() + b"\n")
        for array in sample.inputs.values():
            np.save(file, array, allow_pickle=False)
    except OSError:
        return False
    return file.tell() < MAX_SHARED_BYTES // 2


def _make_room(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    total = 0
    for path in sorted(folder.glob("*.samples"), key=lambda path: -path.stat().st_mtime):
        if (total := total + path.stat().st_size) > MAX_SHARED_BYTES // 2:
            path.unlink()
