"""Turns the toolkit's rewritten graph and its scales into a QDQ model, for the check of layers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper

from pytest_npu.models.graph import Graph
from pytest_npu.models.layout import rename
from pytest_npu.tensors import Array

Scales = Mapping[str, Mapping[str, Any]]
"""For each quantized tensor: `dtype`, and `scale` and `zero_point` as lists."""


def write_qdq(rewritten: Path, scales: Scales, names: Mapping[str, str], path: Path) -> Path:
    """`names` gives the source's name for each tensor that the toolkit knows by another."""
    graph = Graph.from_model(onnx.load(rewritten))
    for name in graph.constants.keys() & scales.keys():
        if len(scales[name]["scale"]) in (1, *graph.constants[name].shape[:1]):
            graph.constants[name] = _rounded(graph.constants[name], scales[name])
    old_nodes, graph.nodes = graph.nodes, []
    quantized: dict[str, str] = {}
    for node in old_nodes:
        if node.op_type == "exDataConvert":
            node = helper.make_node("Identity", node.input, node.output, node.name)
        elif not _has_known_weights(node, scales):
            node.op_type = (
                f"ex{node.op_type}"  # as the toolkit's own operators, which stay unchecked
            )
        node.input[:] = [quantized.get(name, name) for name in node.input]
        graph.nodes.append(node)
        for name in node.output:
            if name in scales and len(scales[name]["scale"]) == 1:
                quantized[name] = _add_quantizer(graph, name, scales[name])
    for alias, name in names.items():
        if alias != name and alias in graph.types:
            rename(graph, alias, name)
            graph.types[name] = graph.types[alias]
    graph.opsets["com.microsoft"] = 1
    onnx.save(graph.to_model(), path)
    return path


def _has_known_weights(node: NodeProto, scales: Scales) -> bool:
    """The toolkit does not record the axis of per-channel scales. For a Conv it is the first."""
    sizes = [len(scales[name]["scale"]) for name in node.input if name in scales]
    return node.op_type == "Conv" or all(size == 1 for size in sizes)


def _rounded(values: Array, entry: Mapping[str, Any]) -> Array:
    shape = [-1, *[1] * (values.ndim - 1)][: values.ndim]
    scale, zero_point = (np.reshape(entry[key], shape) for key in ("scale", "zero_point"))
    limits = np.iinfo(entry["dtype"])
    codes = np.clip(np.rint(values / scale) + zero_point, limits.min, limits.max)
    return np.asarray((codes - zero_point) * scale, values.dtype)


def _add_quantizer(graph: Graph, name: str, entry: Mapping[str, Any]) -> str:
    """Returns the name of the rounded tensor. These operators take 16 bits in any opset."""
    parameters = [
        graph.add_constant(f"{name}::scale", np.float32(entry["scale"][0])),
        graph.add_constant(f"{name}::zero_point", np.array(entry["zero_point"][0], entry["dtype"])),
    ]
    codes, rounded = f"{name}::codes", f"{name}::rounded"
    steps = ("QuantizeLinear", name, codes), ("DequantizeLinear", codes, rounded)
    for operator, source, result in steps:
        inputs = [source, *parameters]
        graph.nodes.append(helper.make_node(operator, inputs, [result], domain="com.microsoft"))
    return rounded
