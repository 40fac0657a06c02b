"""Pairs the layers of two sets of dumps, in execution order."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pytest_npu.compare.alignment import grid_step, on_grid, shaped_like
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
        pairs[name] = _on_one_footing(*_shaped((left[name], right[name]), dumps, shape), dumps)
    return Pairing(
        pairs, order, [n for n in left if n not in right], [n for n in right if n not in left]
    )


def _by_file_name(names: Iterable[str]) -> dict[str, str]:
    """Each name, also by the name that a file of it would bear, where no other would."""
    names = list(names)
    counts = Counter(map(file_name, names))
    spelt = {file_name(name): name for name in names if counts[file_name(name)] == 1}
    return spelt | {name: name for name in names}


def _model_names(graph: Graph) -> dict[str, str]:
    """Some tools name a dump after its node."""
    results = {node.name: node.output[0] for node in graph.nodes}
    by_node = {spelt: results[name] for spelt, name in _by_file_name(results).items()}
    tensors = [*graph.inputs, *(name for node in graph.nodes for name in node.output)]
    return by_node | _by_file_name(tensors)


def _renamed(layers: dict[str, Traced], names: dict[str, str]) -> dict[str, Traced]:
    renamed: dict[str, Traced] = {}
    for name, layer in layers.items():
        new = names.get(name, name)
        new = name if new in layers or new in renamed else new
        renamed[new] = replace(layer, name=new)
    return renamed


def _shaped(pair: Pair, dumps: tuple[Dump, Dump], shape: Shape | None) -> Pair:
    """In the model's shape where that fits. A flat dump takes the other side's."""

    def fitted(array: Array | None, like: Shape, flat: bool) -> Array | None:
        if array is None or not like or not array.size or array.size % math.prod(like):
            return array
        several = (array.size // math.prod(like) * like[0], *like[1:])
        return array.reshape(several) if flat else shaped_like(array, several)

    a, b = (
        replace(
            layer,
            values=fitted(layer.values, like, not dump.has_shapes),
            codes=fitted(layer.codes, like, not dump.has_shapes),
        )
        for layer, other, dump in zip(pair, pair[::-1], dumps, strict=True)
        for like in [shape or (() if dump.has_shapes else other.real.shape)]
    )
    return a, b


def _on_one_footing(a: Traced, b: Traced, dumps: tuple[Dump, Dump]) -> Pair:
    if a.codes is not None and b.codes is not None:
        if not all(dump.has_signs for dump in dumps):
            return a, b
        # Their signs are stated, so equal bytes are not enough.
        return replace(a, codes=a.codes.astype(np.int64)), replace(
            b, codes=b.codes.astype(np.int64)
        )
    for coded, other, side, dump in ((a, b, "A", dumps[0]), (b, a, "B", dumps[1])):
        if coded.values is None and not np.array_equal(other.real, np.rint(other.real)):
            hint = f" ({dump.floats_hint})" if dump.floats_hint else ""
            raise InputError(
                f"'{a.name}' is real values on one side and codes with no scale in {side}; dump "
                f"real values too{hint}"
            )
    # Floats that were decoded from the same grid can be compared in its steps.
    if a.codes is None and b.codes is None and (step := grid_step(a.real)):
        encoding = Encoding(step, 0, -(2**16), 2**16)
        codes, others = on_grid(a.real, encoding), on_grid(b.real, encoding)
        if all(np.array_equal(each, np.rint(each)) for each in (codes, others)):
            return Traced(a.name, a.real, codes.astype(np.int64), encoding), b
    return a, b
