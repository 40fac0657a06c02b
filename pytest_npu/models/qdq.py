"""Writes any pre-quantized ONNX graph as QDQ, with real values at its inputs and outputs."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from onnx import NodeProto, helper

from pytest_npu.errors import InputError
from pytest_npu.models.graph import Graph, attribute, set_attribute
from pytest_npu.models.layout import rename
from pytest_npu.models.op_classes import SCALE_PRESERVING
from pytest_npu.models.parameters import (
    DERIVED,
    Operand,
    coded_tensors,
    encoding_of,
    integer_bias,
    operands,
    scale_axis,
    value_outputs,
)


def rewrite_as_qdq(graph: Graph, real_ends: Collection[str]) -> None:
    """`real_ends` are the integer inputs and outputs that become float."""
    known = coded_tensors(graph)
    old_nodes, graph.nodes = graph.nodes, []
    for node in old_nodes:
        if node.op_type.startswith(("QLinear", "QGemm")) and (quantized := operands(node)):
            _expand(graph, node, *quantized)
        elif node.op_type in SCALE_PRESERVING and node.input[0] in known:
            _wrap_in_qdq(graph, node, known[node.input[0]])
        else:
            graph.nodes.append(node)
    for name in real_ends:
        _make_real(graph, known[name])


def _wrap_in_qdq(graph: Graph, node: NodeProto, source: Operand) -> None:
    """Wrap a node that moves quantized values in DequantizeLinear and QuantizeLinear."""
    if node.op_type == "Pad":
        node.input.extend([""] * (3 - len(node.input)))
        encoding, fill = encoding_of(graph, source), graph.constant(node, 2)
        if encoding is None or (fill is None and node.input[2]):
            graph.nodes.append(node)
            return
        real_fill = encoding.decode(np.zeros(()) if fill is None else fill)
        node.input[2] = graph.add_constant(f"{node.name}.fill", real_fill)
    node.input[0] = _dequantize(graph, source, node.name)
    _add_quantized(graph, node, [replace(source, tensor=name) for name in value_outputs(node)])


def _zero_point(graph: Graph, operand: Operand) -> str:
    """Name a zero point of the tensor's type. Without one, QuantizeLinear always gives uint8."""
    known = graph.types.get(operand.tensor)
    if operand.zero_point or known is None:
        return operand.zero_point
    return graph.add_constant(f"{operand.tensor}.zero_point", np.zeros((), known.dtype))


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
        inputs = [real, result.scale, _zero_point(graph, result)]
        graph.nodes.append(helper.make_node("QuantizeLinear", inputs, [result.tensor], real))


def _expand(graph: Graph, node: NodeProto, inputs: list[Operand], output: Operand | None) -> None:
    op = "Gemm" if node.op_type == "QGemm" else node.op_type.removeprefix("QLinear")
    if attribute(node, "channels_last", 0):
        raise InputError(f"node '{node.name}' is laid out for onnxruntime's own kernels (NHWC)")
    real = [_dequantize(graph, operand, node.name, scale_axis(node)) for operand in inputs]
    if stored := integer_bias(graph, node):
        bias = Operand(stored[0], graph.add_constant(f"{node.name}.bias_scale", stored[1]), "")
        real.append(_dequantize(graph, bias, node.name, axis=-1))
    if op == "Softmax" and attribute(node, "opset", 13) < 13 and output:
        node = _over_trailing_axes(graph, node, real[0])
        op, real = node.op_type, list(node.input)
    if op == "Gemm":
        set_attribute(node, "beta", attribute(node, "alpha"))  # QGemm scales its bias by alpha
    for private in ("channels_last", "opset"):
        set_attribute(node, private, None)
    node.op_type, node.domain = op, ""
    node.input[:] = real
    _add_quantized(graph, node, [output] if output else [])


def _over_trailing_axes(graph: Graph, softmax: NodeProto, x: str) -> NodeProto:
    """Rewrite a Softmax from before opset 13, which flattens all axes from `axis` on."""
    shape, axis = graph.shape(softmax.input[0]), attribute(softmax, "axis", -1)
    if axis % len(shape) == len(shape) - 1:
        return helper.make_node("Softmax", [x], softmax.output, softmax.name, axis=-1)
    source, result = Operand(*softmax.input[:3]), Operand(softmax.output[0], *softmax.input[3:5])
    rows, done = (
        replace(o, tensor=f"{o.tensor}{DERIVED}{softmax.name}.rows") for o in (source, result)
    )
    _add_quantized(graph, helper.make_node("Flatten", [x], [""], axis=axis), [rows])
    flat = helper.make_node("Softmax", [_dequantize(graph, rows, "in")], [""], softmax.name)
    _add_quantized(graph, flat, [done])
    sizes = graph.add_constant(f"{softmax.name}.shape", np.array(shape, np.int64))
    return helper.make_node("Reshape", [_dequantize(graph, done, "in"), sizes], [""])


def _make_real(graph: Graph, end: Operand) -> None:
    name, codes = end.tensor, f"{end.tensor}{DERIVED}codes"
    rename(graph, name, codes)
    if name in graph.inputs:
        inputs = [name, end.scale, _zero_point(graph, end)]
        graph.nodes.insert(0, helper.make_node("QuantizeLinear", inputs, [codes], codes))
        graph.types[name] = replace(graph.types[name], dtype="float32")
    else:
        inputs = [codes, end.scale, end.zero_point]
        graph.nodes.append(helper.make_node("DequantizeLinear", inputs, [name], codes))
