"""Finds the first layer on which two executions differ, and says how it differs."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, helper

from pytest_npu.compare.alignment import comparable
from pytest_npu.compare.mismatch_patterns import pattern_of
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
        mismatch.pattern = pattern_of(a.astype(float) - zero, b.astype(float) - zero, in_lsb)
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
    users = [n for n in nodes if n.op_type not in _NOT_COMPUTING and n.name not in graph.inserted]
    return (users or nodes)[::-1], list(dict.fromkeys(inputs))


def main_node(nodes: Sequence[NodeProto]) -> NodeProto:
    weighted = [node for node in nodes if node.op_type in WEIGHTED]
    return (weighted or [node for node in nodes if node.op_type not in _FUSED] or nodes)[-1]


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
