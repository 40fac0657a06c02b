"""Opens a set of per-layer dumps, whichever tool wrote it."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pytest_npu.compare.alignment import fitted_encoding
from pytest_npu.data.arrays import load_whole
from pytest_npu.data.folders import exists, files_under
from pytest_npu.devices import tidl
from pytest_npu.devices.dump_files import file_name, in_natural_order, numbers, read_bytes
from pytest_npu.errors import InputError, format_list
from pytest_npu.tensors import Array, Traced

FINGERPRINT_KEY = "artifact_sha256"
_KNERON = re.compile(r"layer_output_(.+)_(fl|fx)\.txt")
_RKNN_REPORT = "error_analysis.txt"


@dataclass(frozen=True)
class Dump:
    layers: list[Traced]
    order_from: str | None = None  # the file that gave the execution order, if one did
    is_tidl: bool = False
    is_flat: bool = False  # its files do not say their shapes


def open_dump(path: Path, lists_from: Path | None = None) -> Dump:
    """TIDL traces with no layer list of their own take the one under `lists_from`."""
    if not exists(path):
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        return _archive(path)
    if tidl.trace_files(path):
        listed = tidl.layer_lists(path) or (lists_from and tidl.layer_lists(lists_from))
        layers = tidl.read_traces(path, lists_from)
        return Dump(layers, "layer_info.txt" if listed else None, is_tidl=True)
    files = in_natural_order(files_under(path))
    if kneron := [file for file in files if _KNERON.fullmatch(file.name)]:
        return Dump(_kneron(kneron), is_flat=True)
    if (path / "npy").is_dir():
        return open_dump(path / "npy")
    if arrays := [file for file in files if file.suffix == ".npy"]:
        return _in_rknn_order(path, _arrays(path, arrays))
    raise InputError(f"{path} holds no .npy files, TIDL traces or Kneron layer dumps")


def as_layer(name: str, array: Array) -> Traced:
    if array.ndim == 5 and array.shape[1] == 1:  # samples, each with its batch axis
        array = array[:, 0]
    return Traced(name, array) if array.dtype.kind == "f" else Traced(name, codes=array)


def load_array(path: Path) -> Array:
    array = load_whole(path)
    if isinstance(array, dict):
        raise InputError(f"{path} is an archive of arrays, though its name says that it is one")
    return numbers(array, path)


def _archive(path: Path) -> Dump:
    if path.suffix.lower() != ".npz" or not isinstance(arrays := load_whole(path), dict):
        raise InputError(f"{path} is neither an .npz file nor a folder of dumps")
    arrays.pop(FINGERPRINT_KEY, None)
    return Dump([as_layer(name, numbers(each, f"{path}#{name}")) for name, each in arrays.items()])


def _arrays(folder: Path, files: list[Path]) -> list[Traced]:
    """Numbered folders are samples. Any other folder is part of a tensor's name."""
    parts = [file.relative_to(folder).with_suffix("").parts for file in files]
    by_sample = all(len(each) > 1 and each[0].isdigit() for each in parts)
    found: dict[str, list[Array]] = {}
    for file, each in zip(files, parts, strict=True):
        found.setdefault("/".join(each[by_sample:]), []).append(load_array(file))
    for name, arrays in found.items():
        if len({array.shape for array in arrays}) > 1:
            raise InputError(f"{folder}: the samples of '{name}' differ in shape")
    return [
        as_layer(name, np.stack(arrays) if by_sample else arrays[0])
        for name, arrays in found.items()
    ]


def _in_rknn_order(folder: Path, layers: list[Traced]) -> Dump:
    """A snapshot's report, two folders up, has a row for each tensor in execution order."""
    report = folder.resolve().parent.parent / _RKNN_REPORT
    if not report.is_file():
        return Dump(layers)
    rows = re.findall(r"^\[\w+\] +(\S+)", read_bytes(report).decode(errors="replace"), re.MULTILINE)
    left = {file_name(layer.name): layer for layer in layers}
    if len(left) < len(layers):
        return Dump(layers)
    listed = [left.pop(file_name(name)) for name in rows if file_name(name) in left]
    return Dump([*listed, *left.values()], _RKNN_REPORT if listed else None)


def _kneron(files: list[Path]) -> list[Traced]:
    if len(modes := {file.parent.name for file in files}) > 1:
        raise InputError(f"choose one of the folders of Kneron dumps: {format_list(sorted(modes))}")
    found: dict[str, dict[str, list[Array]]] = {}
    for file in files:  # one folder a sample
        match = _KNERON.fullmatch(file.name)
        assert match is not None
        name, kind = match.groups()
        found.setdefault(name, {}).setdefault(kind, []).append(_text_numbers(file, kind == "fx"))
    layers = []
    for name, kinds in found.items():
        values, codes = (np.concatenate(kinds[k]) if k in kinds else None for k in ("fl", "fx"))
        encoding = None
        if values is not None and codes is not None:
            if values.size != codes.size:
                raise InputError(
                    f"{files[0].parent}: '{name}' has {values.size} floats but {codes.size} codes"
                )
            encoding = fitted_encoding(codes, values)
        layers.append(Traced(name, values, codes, encoding))
    return layers


def _text_numbers(path: Path, whole: bool) -> Array:
    try:
        found = np.array(read_bytes(path).decode("utf-8-sig").split(), np.float64)
    except ValueError:
        raise InputError(f"{path} holds something other than numbers") from None
    if not found.size:
        raise InputError(f"{path} is empty")
    if whole and not ((found == np.rint(found)) & (np.abs(found) < 2**53)).all():
        raise InputError(f"{path} should hold integer codes")
    return found.astype(np.int64) if whole else found
