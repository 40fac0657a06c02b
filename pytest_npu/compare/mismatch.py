"""Finds the first layer on which two executions differ, and says how it differs."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, helper

from pytest_npu.compare.alignment import comparable
from pytest_npu.errors import format_list
from pytest_npu.models.graph import Graph
from pytest_npu.models.op_classes import RESHAPES, WEIGHTED
from pytest_npu.results import Mismatch
from pytest_npu.tensors import Array, Traced, shape_text

_NOT_COMPUTING = {"QuantizeLinear", "DequantizeLinear", "Identity", "Constant", "Dropout"}
# Toolchains fuse these into a neighbour, which gives the layer its name.
_FUSED = RESHAPES | {
    "Relu", "Clip", "LeakyRelu", "PRelu", "BatchNormalization", "Pad", "Transpose", "Cast",
}  # fmt: skip
_UNREPORTED_ATTRIBUTES = {
    AttributeProto.TENSOR, AttributeProto.TENSORS, AttributeProto.GRAPH, AttributeProto.GRAPHS,
    AttributeProto.SPARSE_TENSOR, AttributeProto.TYPE_PROTO,
}  # fmt: skip
_BY_CHANCE = 0.01  # a pattern is not reported if random differences would show it more often
_ENOUGH = 8  # values
_WIDEST_BORDER = 3


def first_mismatch(
    expected: Sequence[Traced], actual: Sequence[Traced], graph: Graph | None
) -> Mismatch | None:
    """The first layer of one sample that differs, in the order of `expected`.

    A layer that one side lacks is skipped, so None does not prove a match.
    """
    others = {layer.name: layer for layer in actual}
    pairs = {layer.name: (layer, others[layer.name]) for layer in expected if layer.name in others}
    for pair in pairs.values():
        if mismatch := difference(*pair):
            if graph:
                describe_layer(mismatch, graph, pairs, lambda name: not difference(*pairs[name]))
            return mismatch
    return None


def count_mismatches(a: Array, b: Array | None) -> tuple[int, float, int]:
    """How many values differ, the largest difference, and how many are not whole numbers.

    If `b` is missing or has another shape, all differ. The largest difference is then infinite,
    as it is for NaN.
    """
    if b is None or a.shape != b.shape:
        return max(a.size, 1), math.inf, 0
    differs = a != b
    errors = np.abs(a[differs].astype(np.float64) - b[differs])
    if not np.isfinite(errors).all():
        return errors.size, math.inf, 0
    return errors.size, float(errors.max(initial=0)), int(np.count_nonzero(errors % 1))


def difference(expected: Traced, actual: Traced) -> Mismatch | None:
    """How two versions of one tensor differ, if they do."""
    a, b, in_lsb = comparable(expected, actual)
    count, largest, _ = count_mismatches(a, b)
    if not count:
        return None
    name = expected.node or actual.node or expected.name
    mismatch = Mismatch(layer=name, tensor=expected.name, count=count, elements=a.size)
    if a.shape != b.shape:
        mismatch.pattern = f"the shapes are {shape_text(a.shape)} and {shape_text(b.shape)}"
    elif not (np.isfinite(a).all() and np.isfinite(b).all()):
        mismatch.pattern = "some are NaN or infinite"
    else:
        encoding = expected.encoding or actual.encoding
        zero = encoding.zero_point if in_lsb and encoding else 0
        mismatch.pattern = _pattern(a.astype(float) - zero, b.astype(float) - zero, in_lsb)
        mismatch.max_lsb = math.ceil(largest) if in_lsb else None
    return mismatch


def describe_layer(
    mismatch: Mismatch, graph: Graph, traced: Collection[str], is_identical: Callable[[str], bool]
) -> None:
    """Adds the layer's node, operator and attributes. A node name from the trace is kept."""
    nodes, inputs = layer_nodes(graph, mismatch.tensor, traced)
    named = [node for node in graph.nodes if node.name == mismatch.layer != mismatch.tensor]
    if not (named or nodes):
        return
    main = named[0] if named else main_node(nodes)
    if mismatch.layer == mismatch.tensor:
        mismatch.layer = main.name or main.output[0]
    mismatch.operator, mismatch.attributes = main.op_type, attributes_of(main)
    if fused := [node.name or node.output[0] for node in nodes if node is not main]:
        mismatch.attributes["fused_with"] = fused
    seen = [is_identical(name) for name in inputs if name in traced]
    if not all(seen) or (seen and len(seen) == len(inputs)):
        mismatch.inputs_identical = all(seen)


def layer_nodes(
    graph: Graph, tensor: str, traced: Collection[str]
) -> tuple[list[NodeProto], list[str]]:
    """The nodes between a tensor and the traced ones before it, and the tensors they start from."""
    wanted, inputs, nodes = {tensor}, [], []
    for node in reversed(graph.nodes):
        if wanted.intersection(node.output):
            nodes.append(node)
            for name in graph.variables(node):
                if name in traced or name in graph.inputs:
                    inputs.append(name)
                else:
                    wanted.add(name)
    users = [node for node in nodes if computes(graph, node)]
    return (users or nodes)[::-1], list(dict.fromkeys(inputs))


def computes(graph: Graph, node: NodeProto) -> bool:
    """Whether the node is the user's, and does more than quantize or copy a tensor."""
    return node.op_type not in _NOT_COMPUTING and node.name not in graph.inserted


def is_fused(node: NodeProto) -> bool:
    return node.op_type in _FUSED


def main_node(nodes: Sequence[NodeProto]) -> NodeProto:
    weighted = [node for node in nodes if node.op_type in WEIGHTED]
    return (weighted or [node for node in nodes if not is_fused(node)] or nodes)[-1]


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {
        entry.name: _plain(helper.get_attribute_value(entry))
        for entry in node.attribute
        if entry.type not in _UNREPORTED_ATTRIBUTES
    }


def _plain(value: Any) -> Any:
    """Converts an attribute's value to strict JSON."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else str(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def _pattern(expected: Array, actual: Array, in_lsb: bool) -> str | None:
    """Describes how two finite arrays of one shape differ. Integers have no zero point here."""
    a, b = np.atleast_1d(expected), np.atleast_1d(actual)
    if in_lsb and (off := np.count_nonzero((a % 1 != 0) | (b % 1 != 0))):
        return f"{off} lie between two quantization levels, so they do not have this scale"
    wrong = a != b
    channel_axes = list(dict.fromkeys([min(1, a.ndim - 1), a.ndim - 1]))
    for axis in channel_axes:
        if swapped := _swapped_channels(a, b, axis):
            return swapped
    if where := _one_channel(wrong, channel_axes[0]) or _borders(wrong):
        return where
    if a.ndim > 2 and (where := _one_channel(wrong, a.ndim - 1)):
        return where
    # Values that were clipped on either side say nothing about the arithmetic.
    unclipped = (a > a.min()) & (a < a.max()) & (b > b.min()) & (b < b.max())
    if not in_lsb:
        return _float_pattern(a.ravel(), b.ravel())
    return (
        _offset(a, b, unclipped) or _gain(a[unclipped], b[unclipped]) or _rounding(a, b, unclipped)
    )


def _channels(array: Array, axis: int) -> Array:
    return np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)


def _axis_text(axis: int, rank: int) -> str:
    return "" if axis == min(1, rank - 1) else " of the last axis"


def _swapped_channels(a: Array, b: Array, axis: int) -> str | None:
    rows, others = _channels(a, axis) + 0.0, _channels(b, axis) + 0.0  # -0.0 has other bytes
    moved = np.flatnonzero((rows != others).any(axis=1))
    if sorted(rows[i].tobytes() for i in moved) != sorted(others[i].tobytes() for i in moved):
        return None
    doubt = "consistent with " if rows.shape[1] < _ENOUGH else ""
    return f"{doubt}swapped channels ({format_list(moved, 8)}{_axis_text(axis, a.ndim)})"


def _one_channel(wrong: Array, axis: int) -> str | None:
    rows = _channels(wrong, axis)
    hit = np.flatnonzero(rows.any(axis=1))
    if len(hit) > 1 or len(rows) == 1:
        return None
    if not rows[hit[0]].all() and float(len(rows)) ** (1 - int(wrong.sum())) > _BY_CHANCE:
        return None
    return f"one channel only ({hit[0]}{_axis_text(axis, wrong.ndim)})"


def _borders(wrong: Array) -> str | None:
    if wrong.ndim != 4:
        return None
    for others in ((0, 1), (0, 3)):  # NCHW, NHWC
        plane = wrong.sum(axis=others)
        for width in range(1, _WIDEST_BORDER + 1):
            inside = plane[width:-width, width:-width]
            border_share = 1 - inside.size / plane.size
            if not inside.any() and border_share ** np.count_nonzero(plane) < _BY_CHANCE:
                return f"borders only ({width} wide), consistent with a fault in padding"
        if wrong.shape[3] > wrong.shape[1] or wrong.shape[2] == wrong.shape[3]:
            break
    return None


def _offset(a: Array, b: Array, unclipped: Array) -> str | None:
    error = b - a
    if error.size > 1 and (error == error.flat[0]).all():
        return f"a constant offset of {error.flat[0]:+g} LSB"
    if (
        unclipped.sum() < _ENOUGH
        or not (offset := error[unclipped][0])
        or (error[unclipped] != offset).any()
    ):
        return None
    if (error * offset < 0).any() or (np.abs(error) > abs(offset)).any():
        return None
    return f"a constant offset of {offset:+g} LSB, except where values are clipped"


def _gain(a: Array, b: Array) -> str | None:
    error, sign = b - a, np.sign(a)
    if np.count_nonzero(error) < _ENOUGH or not a.any():
        return None
    slope = float(a @ error / (a @ a))
    rest = error - slope * a
    # Another rounding rule moves large and small values alike; a gain moves large ones more.
    alike = min(
        error.var() * error.size, np.sum((error - sign * (sign @ error) / (sign @ sign)) ** 2)
    )
    if np.abs(rest).max() > 0.75 + abs(1 + slope) / 2 or rest @ rest > 0.9 * alike:
        return None
    return f"consistent with a constant gain of {1 + slope:.4g}"


def _rounding(a: Array, b: Array, unclipped: Array) -> str | None:
    wrong = a != b
    error, before, after = (b - a)[wrong], a[wrong], b[wrong]
    if np.abs(error).max() != 1:
        return None
    rules = {
        "up": error > 0,
        "down": error < 0,
        "away from zero": np.abs(after) > np.abs(before),
        "toward zero": np.abs(after) < np.abs(before),
        "to an even integer": after % 2 == 0,
        "to an odd integer": after % 2 == 1,
    }
    way = next((name for name, holds in rules.items() if holds.all()), None)
    if way is None or error.size < 3:
        return None
    share = wrong[unclipped].mean() if unclipped.sum() >= _ENOUGH else wrong.mean()
    if share > 0.75:
        return None
    cause = "truncation on one side" if share > 0.33 else "a different rounding of ties only"
    return f"each is 1 LSB {way}, consistent with {cause}"


def _float_pattern(a: Array, b: Array) -> str | None:
    error = b - a
    noise = 1e-6 * max(np.abs(a).max(), np.abs(b).max())
    if np.abs(error).max() <= 10 * noise:
        return "consistent with float rounding"
    if a.size < _ENOUGH:
        return None
    if np.ptp(error) <= noise:
        return f"a constant offset of {error.mean():+.4g}"
    gain = float(a @ b / (a @ a)) if a.any() else 1.0
    return f"a constant gain of {gain:.4g}" if np.abs(b - gain * a).max() <= noise else None
