"""Writes any pre-quantized ONNX graph as QDQ, with real values at its inputs and outputs."""

from dataclasses import replace

import numpy as np
from onnx import NodeProto, helper

from pytest_npu.errors import InputError
from pytest_npu.models.graph import Graph, attribute, set_attribute
from pytest_npu.models.parameters import DERIVED, Operand, operands

# Operators that quantizers leave to work on the integers themselves.
_SCALE_PRESERVING = {
    "MaxPool", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Identity", "Slice",
    "Split", "Gather", "Resize", "DepthToSpace", "SpaceToDepth",
}  # fmt: skip


def rewrite_as_qdq(graph: Graph) -> None:
    known: dict[str, Operand] = {}
    for node in graph.nodes:
        inputs, output = operands(node) or ([], None)
        known |= {operand.tensor: operand for operand in (*inputs, output) if operand}
    if not known:
        return
    old_nodes, graph.nodes = graph.nodes, []
    for node in old_nodes:
        first = node.input[0] if node.input else ""
        if node.op_type.startswith(("QLinear", "QGemm")) and (found := operands(node)):
            _expand(graph, node, *found)
        elif node.op_type in _SCALE_PRESERVING and first in known and first not in graph.constants:
            results = [replace(known[first], tensor=name) for name in node.output if name]
            known = {result.tensor: result for result in results} | known
            node.input[0] = _dequantize(graph, known[first], node.name)
            _add_quantized(graph, node, results[: 1 if node.op_type == "MaxPool" else None])
        else:
            graph.nodes.append(node)
    _make_ends_real(graph, known)


def _dequantize(graph: Graph, operand: Operand, user: str, axis: int = 1) -> str:
    name = f"{operand.tensor}{DERIVED}{user}"
    if not any(name in node.output for node in graph.nodes[-8:]):  # as in Mul(x, x)
        inputs = [operand.tensor, operand.scale, operand.zero_point]
        graph.nodes.append(helper.make_node("DequantizeLinear", inputs, [name], name, axis=axis))
    return name


def _add_quantized(graph: Graph, node: NodeProto, results: list[Operand]) -> None:
    graph.nodes.append(node)
    for index, result in enumerate(results):
        node.output[index] = real = f"{result.tensor}{DERIVED}real"
        inputs = [real, result.scale, result.zero_point]
        graph.nodes.append(helper.make_node("QuantizeLinear", inputs, [result.tensor], real))


def _expand(graph: Graph, node: NodeProto, inputs: list[Operand], output: Operand | None) -> None:
    op = "Gemm" if node.op_type == "QGemm" else node.op_type.removeprefix("QLinear")
    if attribute(node, "channels_last", 0):
        raise InputError(f"node '{node.name}' is laid out for onnxruntime's own kernels (NHWC)")
    weight_axis = 0 if op == "Conv" or attribute(node, "transB", 0) else -1
    real = [_dequantize(graph, operand, node.name, weight_axis) for operand in inputs]
    bias_index = {"Conv": 8, "Gemm": 6}.get(op, len(node.input))
    if any(node.input[bias_index : bias_index + 1]):
        scale = graph.constants[inputs[0].scale] * graph.constants[inputs[1].scale]
        scale_name = graph.add_constant(f"{node.name}.bias_scale", np.squeeze(scale))
        bias = Operand(node.input[bias_index], scale_name, "")
        real.append(_dequantize(graph, bias, node.name, axis=-1))
    if op == "Gemm":
        set_attribute(node, "beta", attribute(node, "alpha"))  # QGemm scales its bias by alpha
    for private in ("channels_last", "opset"):
        set_attribute(node, private, None)
    node.op_type, node.domain = op, ""
    node.input[:] = real
    _add_quantized(graph, node, [output] if output else [])


def _make_ends_real(graph: Graph, known: dict[str, Operand]) -> None:
    for name in filter(known.__contains__, dict.fromkeys([*graph.inputs, *graph.outputs])):
        codes, operand = f"{name}{DERIVED}codes", known[name]
        for node in graph.nodes:
            node.input[:] = [codes if n == name else n for n in node.input]
            node.output[:] = [codes if n == name else n for n in node.output]
        if name in graph.inputs:
            zero_point = operand.zero_point or graph.add_constant(
                f"{name}.zero_point", np.zeros((), graph.types[name].dtype)
            )
            inputs = [name, operand.scale, zero_point]
            graph.nodes.insert(0, helper.make_node("QuantizeLinear", inputs, [codes], codes))
            graph.types[name] = replace(graph.types[name], dtype="float32")
        else:
            inputs = [codes, operand.scale, operand.zero_point]
            graph.nodes.append(helper.make_node("DequantizeLinear", inputs, [name], codes))
