"""Pairs the layers of two sets of dumps, in execution order."""

import math
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pytest_npu.compare.alignment import are_integers, grid_step, on_grid, shaped_like
from pytest_npu.devices.dump_files import Dump, file_name
from pytest_npu.devices.recording import open_dump
from pytest_npu.errors import InputError, format_list
from pytest_npu.models.graph import Graph
from pytest_npu.tensors import Array, Encoding, Shape, Traced
from pytest_npu.toolchains.registry import dump_readers

Pair = tuple[Traced, Traced]


@dataclass(frozen=True)
class Pairing:
    pairs: dict[str, Pair]
    order: str | None
    only_in_a: list[str]
    only_in_b: list[str]


def pair_dumps(a: Path, b: Path, graph: Graph | None) -> Pairing:
    readers, folders = dump_readers(), [path for path in (a, b) if path.is_dir()]
    dumps = open_dump(a, readers, folders), open_dump(b, readers, folders)
    left, right = ({layer.name: layer for layer in dump.read()} for dump in dumps)
    left = _by_alias(left, dumps[0], _model_names(graph) if graph else _by_file_name(right))
    right = _by_alias(right, dumps[1], _model_names(graph) if graph else _by_file_name(left))
    if graph:
        left, right = (_renamed(side, _model_names(graph)) for side in (left, right))
    right = _renamed(right, _by_file_name(left))
    left = _renamed(left, _by_file_name(right))
    names = [name for name in left if name in right]
    if not names:
        raise InputError(
            f"no layer is in both: {a} has {format_list(left) or 'none'}, and {b} has "
            f"{format_list(right) or 'none'}"
        )
    if not any(side[name].real.size for side in (left, right) for name in names):
        raise InputError(f"the layers that are in both hold no values: {format_list(names)}")
    order = dumps[0].order_from or dumps[1].order_from
    if not dumps[0].order_from and order:
        names = [name for name in right if name in left]
    if graph:
        tensors = [*graph.inputs, *(name for node in graph.nodes for name in node.output)]
        if not (known := [name for name in tensors if name in left and name in right]):
            raise InputError(
                f"the model computes none of the dumped layers, such as {format_list(names)}"
            )
        if not order:
            names, order = list(dict.fromkeys([*known, *names])), "the model"
    pairs = {}
    for name in names:
        shape = graph.types[name].shape if graph and name in graph.types else None
        first = _shaped(left[name], right[name], dumps[0], shape)
        pairs[name] = _in_one_unit(first, _shaped(right[name], left[name], dumps[1], shape), dumps)
    return Pairing(
        pairs, order, [n for n in left if n not in right], [n for n in right if n not in left]
    )


def _by_file_name(names: Iterable[str]) -> dict[str, str]:
    """Maps each name, and its file name if that is unique, to the name."""
    names = list(names)
    counts = Counter(map(file_name, names))
    spelt = {file_name(name): name for name in names if counts[file_name(name)] == 1}
    return spelt | {name: name for name in names}


def _model_names(graph: Graph) -> dict[str, str]:
    """Maps the names that a dump may have to the model's tensors. Some tools use node names."""
    results = {node.name: node.output[0] for node in graph.nodes}
    by_node = {spelt: results[name] for spelt, name in _by_file_name(results).items()}
    tensors = [*graph.inputs, *(name for node in graph.nodes for name in node.output)]
    return by_node | _by_file_name(tensors)


def _by_alias(layers: dict[str, Traced], dump: Dump, known: Container[str]) -> dict[str, Traced]:
    return _renamed(layers, {name: dump.name_among(name, known) for name in layers})


def _renamed(layers: dict[str, Traced], names: dict[str, str]) -> dict[str, Traced]:
    renamed: dict[str, Traced] = {}
    for name, layer in layers.items():
        new = names.get(name, name)
        new = name if new in layers or new in renamed else new
        renamed[new] = replace(layer, name=new)
    return renamed


def _shaped(layer: Traced, other: Traced, dump: Dump, model_shape: Shape | None) -> Traced:
    """Gives a layer the model's shape, if that fits. A flat dump may take the other side's."""
    like = model_shape or (() if dump.has_shapes else other.real.shape)

    def fitted(array: Array) -> Array:
        if not like or not array.size or array.size % math.prod(like):
            return array
        shape = (array.size // math.prod(like) * like[0], *like[1:])  # for several samples
        return shaped_like(array, shape) if dump.has_shapes else array.reshape(shape)

    return layer.map(fitted)


def _in_one_unit(a: Traced, b: Traced, dumps: tuple[Dump, Dump]) -> Pair:
    if a.codes is not None and b.codes is not None:
        if all(dump.has_signs for dump in dumps):  # so that equal bytes are not enough
            a = replace(a, codes=a.codes.astype(np.int64))
            b = replace(b, codes=b.codes.astype(np.int64))
        return a, b
    for layer, other, side, dump in ((a, b, "A", dumps[0]), (b, a, "B", dumps[1])):
        if layer.values is None and not are_integers(other.real):
            hint = f" ({dump.floats_hint})" if dump.floats_hint else ""
            raise InputError(
                f"'{a.name}' has real values on one side, and integers with no scale in {side}; "
                f"dump real values too{hint}"
            )
    # Floats that were dequantized with the same scale can be compared in LSB.
    if a.codes is None and b.codes is None and (scale := grid_step(a.real)):
        encoding = Encoding(scale, 0, -(2**16), 2**16)
        codes = on_grid(a.real, encoding)
        if are_integers(codes) and are_integers(on_grid(b.real, encoding)):
            return Traced(a.name, a.real, codes.astype(np.int64), encoding), b
    return a, b
