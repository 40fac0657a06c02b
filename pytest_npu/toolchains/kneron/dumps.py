"""Reads Kneron's per-layer text dumps: `_fx.txt` holds integers, and `_fl.txt` real values."""

import re
from pathlib import Path

import numpy as np

from pytest_npu.compare.alignment import fitted_encoding
from pytest_npu.data.folders import files_under
from pytest_npu.devices.dump_files import Dump, in_natural_order, read_bytes
from pytest_npu.errors import InputError, format_list
from pytest_npu.tensors import Array, Traced

_FILE = re.compile(r"layer_output_(.+)_(fl|fx)\.txt")


def find_dump(folder: Path) -> Dump | None:
    files = in_natural_order(file for file in files_under(folder) if _FILE.fullmatch(file.name))
    if not files:
        return None
    hint = "Kneron writes them to the _fl.txt files"
    return Dump(lambda: _read_layers(files), files, has_shapes=False, floats_hint=hint)


def _read_layers(files: list[Path]) -> list[Traced]:
    if len(modes := {file.parent.name for file in files}) > 1:
        raise InputError(f"choose one of the folders of Kneron dumps: {format_list(sorted(modes))}")
    arrays: dict[str, dict[str, list[Array]]] = {}
    for file in files:  # each sample has its own folder
        match = _FILE.fullmatch(file.name)
        assert match is not None
        name, kind = match.groups()
        arrays.setdefault(name, {}).setdefault(kind, []).append(_read_numbers(file, kind == "fx"))
    layers = []
    for name, kinds in arrays.items():
        values, codes = (np.concatenate(kinds[k]) if k in kinds else None for k in ("fl", "fx"))
        encoding = None
        if values is not None and codes is not None:
            if values.size != codes.size:
                raise InputError(
                    f"{files[0].parent}: '{name}' has {values.size} floats "
                    f"but {codes.size} integers"
                )
            encoding = fitted_encoding(codes, values)
        layers.append(Traced(name, values, codes, encoding))
    return layers


def _read_numbers(path: Path, are_integers: bool) -> Array:
    try:
        numbers = np.array(read_bytes(path).decode("utf-8-sig").split(), np.float64)
    except ValueError:
        raise InputError(f"{path} holds something other than numbers") from None
    if not numbers.size:
        raise InputError(f"{path} is empty")
    if not are_integers:
        return numbers
    if not ((numbers == np.rint(numbers)) & (np.abs(numbers) < 2**53)).all():
        raise InputError(f"{path} should hold integers")
    return numbers.astype(np.int64)
