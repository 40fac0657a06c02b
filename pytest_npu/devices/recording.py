"""Reads tensors that were saved as files: a board's outputs, or per-layer dumps.

docs/devices.md and docs/diff.md describe the layouts. A vendor's toolchain reads its formats.
"""

import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pytest_npu.data.arrays import ArrayFile, load_whole
from pytest_npu.data.folders import exists, files_under, is_clutter
from pytest_npu.devices.dump_files import Dump, DumpReader, in_natural_order, read_bytes
from pytest_npu.errors import InputError, format_list
from pytest_npu.tensors import Array, Traced

_FINGERPRINT_FILE = "artifact.sha256"
_FINGERPRINT_KEY = "artifact_sha256"
_EXTENSIONS = (".npy", ".bin", ".raw")


@dataclass(frozen=True)
class Frame:
    """One sample's tensors, by the names that they were saved under."""

    place: Path
    arrays: dict[str, Array | bytes] = field(default_factory=dict)  # bytes for a raw file
    traces: list[Traced] = field(default_factory=list)
    dump: Dump | None = None  # where the traces came from


def open_dump(path: Path, readers: Sequence[DumpReader], related: Sequence[Path] = ()) -> Dump:
    """Opens a file or folder for reading all its samples at once."""
    if not exists(path):
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        return Dump(lambda: _archive_layers(path))
    if dump := _vendor_dump(path, readers, related):
        return dump
    folder = path / "npy" if (path / "npy").is_dir() else path
    if not (files := [file for file in files_under(folder) if file.suffix == ".npy"]):
        raise InputError(f"{folder} holds no .npy files, and no toolchain can read its files")
    return Dump(lambda: npy_layers(folder, files))


class Recording:
    """A board's outputs, read one sample at a time."""

    def __init__(
        self, path: Path, related: Path | None = None, readers: Sequence[DumpReader] = ()
    ) -> None:
        """`related` is a folder in which the readers may look for the names of layers."""
        self.path, self._readers = path, readers
        self._related = [path, related] if related else [path]
        self.fingerprint: str | None = None
        self._columns: dict[str, ArrayFile] = {}  # each holds every sample of one tensor
        self._folders: list[Path] = []  # each holds every tensor of one sample
        if not exists(path):
            raise InputError(f"{path} does not exist")
        if path.is_dir():
            self._open_folder()
        else:
            self._open_archive()
        counts = {name: column.shape[0] for name, column in self._columns.items()}
        if len(set(counts.values())) > 1:
            unequal = format_list(f"{count} of '{name}'" for name, count in counts.items())
            raise InputError(f"{path} holds unequal numbers of samples: {unequal}")
        self.samples = len(self._folders) or next(iter(counts.values()), 0)
        if not self.samples:
            raise InputError(f"{path} holds no outputs")

    @property
    def is_one_frame(self) -> bool:
        """Whether its layout can hold only one sample."""
        return self._folders == [self.path]

    def _open_archive(self) -> None:
        try:
            with zipfile.ZipFile(self.path) as archive:
                keys = [name.removesuffix(".npy") for name in archive.namelist()]
                if _FINGERPRINT_KEY in keys:
                    stored = archive.read(archive.namelist()[keys.index(_FINGERPRINT_KEY)])
                    # NumPy stores a string with four bytes per letter, after one header line.
                    self._set_fingerprint(stored.partition(b"\n")[2].replace(b"\0", b""))
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{self.path} cannot be read as an .npz file: {error}") from None
        self._columns = {key: ArrayFile(self.path, key) for key in keys if key != _FINGERPRINT_KEY}

    def _open_folder(self) -> None:
        if (self.path / _FINGERPRINT_FILE).exists():
            self._set_fingerprint(read_bytes(self.path / _FINGERPRINT_FILE))
        dump = _vendor_dump(self.path, self._readers, self._related)
        files = [*(dump.files if dump else ()), *_tensor_files(self.path, dump)]
        if files and all(file.parent != self.path for file in files):
            filled = {self.path / file.relative_to(self.path).parts[0] for file in files}
            # An empty folder is a missing sample. Later samples must not take its place.
            numbered = filter(_is_numbered_folder, self.path.iterdir())
            self._folders = in_natural_order(filled.union(numbered))
        elif dump or any(file.suffix != ".npy" for file in files):
            self._folders = [self.path]
        else:
            self._columns = {_name(file, self.path): ArrayFile(file, None) for file in files}

    def _set_fingerprint(self, text: bytes) -> None:
        if not (match := re.match(rb"(?:\xef\xbb\xbf)?\s*([0-9a-fA-F]{64})(\s|$)", text)):
            raise InputError(f"{self.path}: its fingerprint is not a SHA-256 of 64 hex digits")
        self.fingerprint = match[1].decode().lower()

    def frames(self, count: int) -> Iterator[Frame]:
        if self._folders:
            yield from map(self._frame, self._folders[:count])
            return
        columns = [column.rows(range(count)) for column in self._columns.values()]
        for row in zip(*columns, strict=True):
            named = zip(self._columns, row, strict=True)
            yield Frame(self.path, {n: _numeric(array, f"{self.path}#{n}") for n, array in named})

    def _frame(self, folder: Path) -> Frame:
        dump = _vendor_dump(folder, self._readers, self._related)
        frame = Frame(folder, {}, dump.read() if dump else [], dump)
        for file in _tensor_files(folder, dump):
            if (name := _name(file, folder)) in frame.arrays:
                raise InputError(f"{folder} holds '{name}' twice")
            frame.arrays[name] = _load_npy(file) if file.suffix == ".npy" else read_bytes(file)
        return frame


def npy_layers(folder: Path, files: Sequence[Path]) -> list[Traced]:
    """Loads .npy files. Numbered subfolders are samples; any other is part of a tensor's name."""
    files = in_natural_order(files)
    paths = [Path(_name(file, folder)).parts for file in files]
    by_sample = all(len(parts) > 1 and parts[0].isdigit() for parts in paths)
    samples: dict[str, list[Array]] = {}
    for file, parts in zip(files, paths, strict=True):
        samples.setdefault("/".join(parts[1:] if by_sample else parts), []).append(_load_npy(file))
    layers = []
    for name, arrays in samples.items():
        if len({array.shape for array in arrays}) > 1:
            raise InputError(f"{folder}: the samples of '{name}' differ in shape")
        layers.append(_layer(name, np.stack(arrays) if by_sample else arrays[0]))
    return layers


def _archive_layers(path: Path) -> list[Traced]:
    if path.suffix.lower() != ".npz" or not isinstance(arrays := load_whole(path), dict):
        raise InputError(f"{path} is neither an .npz file nor a folder of dumps")
    arrays.pop(_FINGERPRINT_KEY, None)
    return [_layer(name, _numeric(array, f"{path}#{name}")) for name, array in arrays.items()]


def _layer(name: str, array: Array) -> Traced:
    if array.ndim == 5 and array.shape[1] == 1:  # samples, each with its batch axis
        array = array[:, 0]
    return Traced(name, array) if array.dtype.kind == "f" else Traced(name, codes=array)


def _vendor_dump(
    folder: Path, readers: Sequence[DumpReader], related: Sequence[Path]
) -> Dump | None:
    return next(filter(None, (read(folder, related) for read in readers)), None)


def _tensor_files(folder: Path, dump: Dump | None) -> list[Path]:
    vendors = {*dump.files, *dump.other_files} if dump else set()
    return [f for f in files_under(folder) if f.suffix in _EXTENSIONS and f not in vendors]


def _is_numbered_folder(path: Path) -> bool:
    return path.name[-1].isdigit() and not is_clutter(path.name) and path.is_dir()


def _name(file: Path, folder: Path) -> str:
    return file.relative_to(folder).with_suffix("").as_posix()


def _load_npy(path: Path) -> Array:
    if isinstance(array := load_whole(path), dict):
        raise InputError(f"{path} is an .npz archive; rename it, or save one array in it")
    return _numeric(array, path)


def _numeric(array: Array, place: object) -> Array:
    if array.dtype.kind not in "fiub":
        raise InputError(f"{place} holds {array.dtype} where numbers are expected")
    return array
