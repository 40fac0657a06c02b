"""What a board gave, as files. docs/devices.md describes the layouts."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_npu.data.arrays import ArrayFile
from pytest_npu.data.folders import exists, files_under, is_clutter
from pytest_npu.devices import tidl
from pytest_npu.devices.dump_files import in_natural_order, numbers, read_bytes
from pytest_npu.devices.dumps import FINGERPRINT_KEY, load_array
from pytest_npu.errors import InputError, format_list
from pytest_npu.tensors import Array, Traced

FINGERPRINT_FILE = "artifact.sha256"
_ENDINGS = (".npy", ".bin", ".raw")


@dataclass(frozen=True)
class Frame:
    """One sample's tensors, by the names that they were saved under. Bytes are a raw file's."""

    place: Path
    arrays: dict[str, Array | bytes] = field(default_factory=dict)
    traces: list[Traced] = field(default_factory=list)


class Recording:
    def __init__(self, path: Path, lists_from: Path | None = None) -> None:
        """TIDL traces take their names from a layer list here, or else under `lists_from`."""
        self.path, self._lists_from = path, lists_from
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
        """Loose traces and raw files cannot hold more."""
        return self._folders == [self.path]

    def _open_archive(self) -> None:
        try:
            with zipfile.ZipFile(self.path) as archive:
                keys = [name.removesuffix(".npy") for name in archive.namelist()]
                if FINGERPRINT_KEY in keys:
                    stored = archive.read(archive.namelist()[keys.index(FINGERPRINT_KEY)])
                    # NumPy keeps a string in four bytes a letter, after a line of header.
                    self._set_fingerprint(stored.partition(b"\n")[2].replace(b"\0", b""))
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{self.path} cannot be read as an .npz file: {error}") from None
        self._columns = {key: ArrayFile(self.path, key) for key in keys if key != FINGERPRINT_KEY}

    def _open_folder(self) -> None:
        if (self.path / FINGERPRINT_FILE).exists():
            self._set_fingerprint(read_bytes(self.path / FINGERPRINT_FILE))
        traces = tidl.trace_files(self.path)
        files = [*traces, *_tensor_files(self.path, beside_traces=bool(traces))]
        if files and all(file.parent != self.path for file in files):
            held = {self.path / file.relative_to(self.path).parts[0] for file in files}
            # An empty folder is a sample that went missing; later ones must not take its place.
            numbered = (each for each in self.path.iterdir() if _is_numbered_folder(each))
            self._folders = in_natural_order(held.union(numbered))
        elif traces or any(file.suffix != ".npy" for file in files):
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
        for row in zip(*(each.rows(range(count)) for each in self._columns.values()), strict=True):
            named = zip(self._columns, row, strict=True)
            yield Frame(self.path, {n: numbers(each, f"{self.path}: '{n}'") for n, each in named})

    def _frame(self, folder: Path) -> Frame:
        traces = []
        if tidl.trace_files(folder):
            lists_from = self.path if tidl.layer_lists(self.path) else self._lists_from
            traces = tidl.read_traces(folder, lists_from)
        frame = Frame(folder, traces=traces)
        for file in _tensor_files(folder, beside_traces=bool(traces)):
            if (name := _name(file, folder)) in frame.arrays:
                raise InputError(f"{folder} holds '{name}' twice")
            frame.arrays[name] = load_array(file) if file.suffix == ".npy" else read_bytes(file)
        return frame


def _is_numbered_folder(path: Path) -> bool:
    return path.name[-1].isdigit() and not is_clutter(path.name) and path.is_dir()


def _tensor_files(folder: Path, *, beside_traces: bool) -> Sequence[Path]:
    files = (file for file in files_under(folder) if file.suffix in _ENDINGS)
    return [f for f in files if not (beside_traces and tidl.is_own_file(f.relative_to(folder)))]


def _name(file: Path, folder: Path) -> str:
    return file.relative_to(folder).with_suffix("").as_posix()
