"""Reads the layer traces that TIDL writes, on the host or on a board."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pytest_npu.compare.alignment import fitted_encoding
from pytest_npu.devices.dump_files import Dump, in_natural_order, read_bytes
from pytest_npu.errors import InputError, format_list
from pytest_npu.tensors import Array, Shape, Traced, shape_text

_END = r"_([0-9]{1,9})x([0-9]{1,9})(\.y|_float\.bin)"
_IS_TRACE = re.compile(f".*{_END}", re.DOTALL)
# A prefix may end in digits and touch the id, so only the fields' widths tell the names apart.
_GENERATIONS = [
    re.compile(rf"(.*)([0-9]{{4}})({sizes}){_END}", re.DOTALL)
    for sizes in (
        r"(?:_[0-9]{4,9}){4}",  # N, D1, D2, C
        r"(?:_[0-9]{5,9}){2}",  # N, C
        r"_[0-9]{5,9}",  # C
    )
]
_INFO_LINE = re.compile(r"\s*([0-9]{1,9})\s+([0-9]{1,9})\s+(\S.*?)\s*")
_CORE_FLAG = re.compile(r"-?[0-9]+\s+(\S.*)")
_INFO_SUFFIX = "layer_info.txt"
_OF_A_BUILD = re.compile("tidl_net|tidl_io|calib_raw_data")


@dataclass
class _Tensor:
    shape: Shape
    files: dict[str, Path] = field(default_factory=dict)  # by ending


def find_dump(folder: Path, related: Sequence[Path]) -> Dump | None:
    """The traces under `folder`, named by the first layer list there or in a related folder."""
    if not (files := _trace_files(folder)):
        return None
    listed = next((place for place in (folder, *related) if _layer_lists(place)), None)
    return Dump(
        lambda: read_traces(folder, listed),
        files,
        # Files of the build may have been copied along with its layer list.
        [path for path in folder.rglob("*") if _OF_A_BUILD.search(str(path.relative_to(folder)))],
        order_from=_INFO_SUFFIX if listed else None,
        has_signs=False,
        names_hint="" if listed else f"put the build's *{_INFO_SUFFIX} beside the traces",
        floats_hint="TIDL writes them at debug_level 4",
    )


def _trace_files(folder: Path) -> list[Path]:
    return in_natural_order(
        path for path in folder.rglob("*") if _IS_TRACE.fullmatch(path.name) and not path.is_dir()
    )


def _layer_lists(folder: Path) -> list[Path]:
    return in_natural_order(path for path in folder.rglob(f"*{_INFO_SUFFIX}") if path.is_file())


def read_traces(folder: Path, lists_from: Path | None = None) -> list[Traced]:
    """Reads one frame's layers, in execution order and under the model's tensor names.

    Both come from the *layer_info.txt under the folder, or else under `lists_from`. With none,
    layers are called `dataId N` and come in that order. Shapes are TIDL's: (N, C, H, W), with D1
    and D2 after N where either is above 1. Codes have an encoding where floats lie beside them.
    """
    subgraphs = _subgraphs(folder)
    lists = _layer_lists(folder) or (_layer_lists(lists_from) if lists_from else [])
    layers: dict[str, Traced] = {}
    for number, (prefix, tensors) in enumerate(subgraphs.items()):
        if lists:
            path = _list_for(prefix, lists, alone=len(subgraphs) == 1)
            names = _read_layer_list(path)
            if unlisted := [data_id for data_id in tensors if data_id not in names]:
                raise InputError(
                    f"{path} does not list the traced dataId {format_list(unlisted)}; "
                    "check that it is from the same build"
                )
        else:
            part = f"subgraph {number}, " if len(subgraphs) > 1 else ""
            names = {data_id: f"{part}dataId {data_id}" for data_id in sorted(tensors)}
        for data_id, name in names.items():
            if data_id in tensors:
                # A subgraph's input repeats the name of another's output, as each core's part does.
                unique, count = name, 1
                while unique in layers:
                    count += 1
                    unique = f"{name} ({count})"
                layers[unique] = _read_layer(unique, tensors[data_id])
    return list(layers.values())


def _subgraphs(folder: Path) -> dict[str, dict[int, _Tensor]]:
    subgraphs: dict[str, dict[int, _Tensor]] = {}
    for path in _trace_files(folder):
        prefix, data_id, shape, ending = _parse(path)
        tensor = subgraphs.setdefault(prefix, {}).setdefault(data_id, _Tensor(shape))
        if ending in tensor.files or tensor.shape != shape:
            other = tensor.files.get(ending) or next(iter(tensor.files.values()))
            raise InputError(
                f"{path} and {other} are both traces of dataId {data_id}; "
                "keep one run's traces in a folder"
            )
        tensor.files[ending] = path
    if not subgraphs:
        raise InputError(f"{folder} holds no TIDL traces (*.y or *_float.bin)")
    return subgraphs


def _readings(name: str) -> Iterator[tuple[str, int, Shape, str]]:
    for generation in _GENERATIONS:
        if match := generation.fullmatch(name):
            prefix, data_id, sizes, width, height, ending = match.groups()
            *outer, channels = (int(size) for size in sizes.split("_")[1:])
            outer = outer if math.prod(outer[1:]) != 1 else outer[:1] or [1]
            yield prefix, int(data_id), (*outer, channels, int(height), int(width)), ending


def _parse(path: Path) -> tuple[str, int, Shape, str]:
    readings = list(_readings(path.name))
    if not readings:
        raise InputError(f"{path}: the name has no dataId and sizes as TIDL writes them")
    size = path.stat().st_size if path.exists() else 0
    for reading in readings:
        _, _, shape, ending = reading
        widths = (1, 2) if ending == ".y" else (4,)
        if size and any(size == math.prod(shape) * width for width in widths):
            return reading
    raise InputError(
        f"{path}: {size} bytes do not fill the shape in its name, {shape_text(readings[0][2])}; "
        "the file may be truncated"
    )


def _list_for(prefix: str, lists: list[Path], *, alone: bool) -> Path:
    def subgraph(path: Path) -> str:
        return re.sub(rf"(_?tidl_net)?(\.bin)?[._]?{_INFO_SUFFIX}$", "", path.name)

    named = [path for path in lists if f"_{prefix.rstrip('_')}".endswith(f"_{subgraph(path)}")]
    longest = max((len(subgraph(path)) for path in named), default=0)
    fitting = [path for path in named if len(subgraph(path)) == longest] or (lists if alone else [])
    if len({read_bytes(path) for path in fitting}) != 1:
        raise InputError(
            f"cannot tell which layer list belongs to the traces '{prefix}*': {format_list(lists)}"
        )
    return fitting[0]


def _read_layer_list(path: Path) -> dict[int, str]:
    """Each dataId's name, in execution order."""
    rows = []
    text = read_bytes(path).decode("utf-8-sig", "backslashreplace")
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if match := _INFO_LINE.fullmatch(line):
            rows.append((int(match[1]), int(match[2]), match[3]))
        elif line.strip():
            raise InputError(f"{path}:{number}: expected a layer's index, its dataId and its name")
    if not rows:
        raise InputError(f"{path} lists no layers")
    flagged = [_CORE_FLAG.fullmatch(name) for *_, name in rows]  # in low-latency mode
    if all(flagged):
        rows = [(*row[:2], match[1]) for row, match in zip(rows, flagged, strict=True) if match]
    names: dict[int, str] = {}
    for _, data_id, name in sorted(rows, key=lambda row: row[0]):
        names.setdefault(data_id, name)
    return names


def _read_layer(name: str, tensor: _Tensor) -> Traced:
    values = None
    if path := tensor.files.get("_float.bin"):
        values = np.frombuffer(read_bytes(path), "<f4").reshape(tensor.shape)
    if ".y" not in tensor.files:
        return Traced(name, values)
    data = read_bytes(tensor.files[".y"])
    width = len(data) // math.prod(tensor.shape)
    unsigned, signed = (np.frombuffer(data, f"<{kind}{width}") for kind in "ui")
    candidates = (signed, unsigned) if _looks_signed(unsigned) else (unsigned, signed)
    if values is not None:
        for codes in candidates:
            if encoding := fitted_encoding(codes, values.ravel()):
                return Traced(name, values, codes.reshape(tensor.shape), encoding)
    return Traced(name, values, candidates[0].reshape(tensor.shape))


def _looks_signed(unsigned: Array) -> bool:
    """Guesses the sign. With the wrong sign, the most frequent values wrap around the range."""
    eighths = np.bincount(unsigned >> (8 * unsigned.itemsize - 3), minlength=8)
    return bool(eighths[7] and min(eighths[7], eighths[0]) >= min(eighths[3], eighths[4]))
