"""Reads the per-layer dumps of Kneron's BIE simulator, for `diff` and for recordings."""

import re
from collections.abc import Container
from pathlib import Path

import numpy as np

from pytest_npu.compare.alignment import fitted_encoding
from pytest_npu.data.folders import files_under
from pytest_npu.devices.dump_files import Dump, file_name, in_natural_order
from pytest_npu.errors import InputError, format_list
from pytest_npu.tensors import Array, Traced
from pytest_npu.toolchains.kneron.driver import read_dump

RENAMED_SUFFIX = "_kn"
"""Kneron's optimizer appends this to a node whose name is a number, and to its result."""

_FILE = re.compile(r"(layer_.+)_(fl\.txt|fx\.txt|fx\.bin)")


def find_dump(folder: Path) -> Dump | None:
    files = in_natural_order(file for file in files_under(folder) if _FILE.fullmatch(file.name))
    if not files:
        return None
    folders: dict[str, list[Path]] = {}  # of each tensor, one for each sample
    for parent, stem in dict.fromkeys((f.parent, _FILE.sub(r"\1", f.name)) for f in files):
        folders.setdefault(stem, []).append(parent)
    names = {stem: _tensor_name(stem, folders) for stem in folders}
    has_shapes = all(
        (parent / f"{stem}_output_size.csv").exists()
        for stem, parents in folders.items()
        for parent in parents
    )

    def read() -> list[Traced]:
        if len(modes := {file.parent.name for file in files}) > 1:
            choices = format_list(sorted(modes))
            raise InputError(f"choose one of the folders of Kneron dumps: {choices}")
        return [_read_layer(names[stem], stem, folders[stem], has_shapes) for stem in folders]

    return Dump(
        read,
        files,
        has_shapes=has_shapes,
        floats_hint="Kneron writes them to the _fl.txt files",
        aliases={name: _aliases(stem, name) for stem, name in names.items()},
    )


def _tensor_name(stem: str, stems: Container[str]) -> str:
    """Without the prefix of an input or output, unless an inner tensor has that name too."""
    short = re.sub(r"^layer_(input_|output_)?(?=.)", "", stem)
    return file_name(stem.removeprefix("layer_") if f"layer_{short}" in stems else short)


def _aliases(stem: str, name: str) -> list[str]:
    """layer_output_a may also be an inner tensor named output_a, and a_kn the source's `a`."""
    spellings = file_name(stem.removeprefix("layer_")), name
    return [alias for full in spellings for alias in (full, full.removesuffix(RENAMED_SUFFIX))]


def _read_layer(name: str, stem: str, folders: list[Path], has_shapes: bool) -> Traced:
    def joined(arrays: tuple[Array | None, ...]) -> Array | None:
        parts = [array if has_shapes else array.ravel() for array in arrays if array is not None]
        if parts and (len(parts) < len(arrays) or len({part.shape for part in parts}) > 1):
            raise InputError(f"{folders[0]}: the samples have different files or sizes for {stem}")
        return np.concatenate(parts) if parts else None

    try:
        values, codes = map(joined, zip(*(read_dump(f, stem) for f in folders), strict=True))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise InputError(str(error)) from None
    if values is None or codes is None:
        return Traced(name, values, codes)
    return Traced(name, values, codes, fitted_encoding(codes.ravel(), values.ravel()))
