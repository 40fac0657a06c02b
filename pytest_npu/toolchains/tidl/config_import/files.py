"""Finds the files that a config names. Its paths are relative to wherever the importer ran."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_npu.data import tables
from pytest_npu.data.folders import normal
from pytest_npu.errors import InputError


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path's raises for a name that is too long)


class Finder:
    def __init__(self, config: Path, case_folder: Path) -> None:
        self._beside, self._case_folder = config.absolute().parent, case_folder

    def _candidates(self, written: str, *first: Path) -> Iterator[Path]:
        in_sdk = [
            above / folder
            for above in self._beside.parents
            if above.name == "ti_dl"
            for folder in ("utils/tidlModelImport", "test")
        ]
        for base in (*first, self._beside, Path.cwd(), *in_sdk):
            yield Path(os.path.normpath(base / normal(written)))

    def find(self, written: str, *first: Path) -> Path | None:
        return next(filter(_is_file, self._candidates(written, *first)), None)

    def same_name(self, written: str) -> Path | None:
        """Finds a file by its name alone: a shared config is often in one folder with its files."""
        return self.find(Path(normal(written)).name)

    def for_case(self, written: str, located: Path | None = None) -> str:
        """Returns the path that the case should have, whether or not the file exists."""
        if not located and re.match(r"/|[A-Za-z]:/|\$\{", normal(written)):
            return normal(written)
        path = located or next(self._candidates(written))
        return str(path) if str(path) == written else os.path.relpath(path, self._case_folder)


@dataclass(frozen=True)
class ImageList:
    count: int
    labelled: bool
    missing: list[str]
    rewritten: str | None  # the list with new paths, if a case cannot use its own


def read_list(path: Path, finder: Finder, case_folder: Path) -> ImageList:
    rows = tables.read_table(path)
    lines, missing, usable = [], [], path.suffix.lower() in tables.SUFFIXES
    for row in rows:
        if row.file is None:
            raise InputError(f"{row.place}: '{row.label:.60}' names no image")
        located = finder.find(row.file, path.parent)
        if located is None:
            missing.append(row.file)
        elif not any(_is_file(base / normal(row.file)) for base in (path.parent, case_folder)):
            usable = False
        lines.append(f"{finder.for_case(row.file, located)} {row.label or ''}".strip() + "\n")
    labelled = all(row.label and row.label.isdigit() for row in rows)
    return ImageList(len(rows), labelled, missing, None if usable else "".join(lines))


def onnx_inputs(path: Path) -> dict[str, list[int]]:
    """Each input's sizes, with 0 for a dynamic one."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load_model_from_string(path.read_bytes()).graph
    except (OSError, DecodeError):
        return {}
    constants = {tensor.name for tensor in graph.initializer}
    return {
        value.name: [max(size.dim_value, 0) for size in value.type.tensor_type.shape.dim]
        for value in graph.input
        if value.name not in constants
    }
