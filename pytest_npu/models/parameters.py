"""The weights, scales and zero points of a model that is already quantized."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto

from pytest_npu.errors import InputError
from pytest_npu.models.graph import Graph, attribute
from pytest_npu.models.op_classes import SCALE_PRESERVING
from pytest_npu.tensors import Array, Encoding, Shape

# An importer that needs several tensors for one of the source's names them NAME::PURPOSE.
DERIVED = "::"

_ONE_INPUT = ("Sigmoid", "LeakyRelu", "GlobalAveragePool", "AveragePool", "Softmax", "ReduceMean")
# For each operator on integers: the positions of its quantized inputs (each is followed by its
# scale and zero point), and the position of its output's scale.
_LAYOUTS = {
    **{f"QLinear{name}": ((0, 3), 6) for name in ("Conv", "MatMul", "Add", "Mul")},
    **{f"QLinear{name}": ((0,), 3) for name in _ONE_INPUT},
    "QGemm": ((0, 3), 7),
    "QuantizeLinear": ((), 1),
    "DequantizeLinear": ((0,), None),
}
_MAX_CODE_BITS = 16  # that QuantizeLinear can write
_BIAS_POSITIONS = {"QLinearConv": 8, "QGemm": 6}


@dataclass(frozen=True)
class Operand:
    """The names of an integer tensor, its scale and its zero point."""

    tensor: str
    scale: str
    zero_point: str


@dataclass(frozen=True)
class Parameters:
    scale: Array
    zero_point: Array
    codes: Array | None  # of a constant
    axis: int = 0  # along which its scales differ
    orders: tuple[Shape | None, ...] = (None,)
    """The permutations that a converted graph may apply to its axes. None means unchanged."""

    def preserved_in(self, other: "Parameters") -> bool:
        return (
            _same_values(self.scale, other.scale)
            and _same_values(self.zero_point, other.zero_point)
            and any(self._codes_preserved_in(other, order) for order in self.orders)
        )

    def _codes_preserved_in(self, other: "Parameters", order: Shape | None) -> bool:
        if self.codes is None or other.codes is None:
            return self.codes is None
        order = order or tuple(range(self.codes.ndim))
        if len(order) < self.codes.ndim:
            return False
        codes = self.codes.reshape((1,) * (len(order) - self.codes.ndim) + self.codes.shape)
        if not np.array_equal(codes.transpose(order), other.codes):
            return False
        if self.scale.size == 1:
            return True
        added = codes.ndim - self.codes.ndim
        return order[other.axis % codes.ndim] == self.axis % self.codes.ndim + added


def operands(node: NodeProto) -> tuple[list[Operand], Operand | None] | None:
    """The quantized inputs and output of an operator on integers; None for any other."""
    names = [*node.input, *[""] * 9]
    inputs: tuple[int, ...]
    if node.op_type == "QLinearConcat":
        inputs, output = tuple(range(2, len(node.input), 3)), 0
    elif node.op_type in _LAYOUTS:
        inputs, output = _LAYOUTS[node.op_type]  # type: ignore[assignment]
    else:
        return None
    result = None
    if output is not None and names[output]:
        result = Operand(node.output[0], *names[output : output + 2])
    return [Operand(*names[index : index + 3]) for index in inputs], result


def scale_axis(node: NodeProto) -> int:
    """The axis along which the scales of the node's operands may differ."""
    if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        return int(attribute(node, "axis", 1))
    return 0 if node.op_type == "QLinearConv" or attribute(node, "transB", 0) else -1


def integer_bias(graph: Graph, node: NodeProto) -> tuple[str, Array] | None:
    """The name of a QLinearConv's or QGemm's bias, and the scale that the operator implies."""
    position = _BIAS_POSITIONS.get(node.op_type, len(node.input))
    if not any(node.input[position : position + 1]):
        return None
    first, second = graph.constant(node, 1), graph.constant(node, 4)
    if first is None or second is None:
        raise InputError(f"node '{node.name}' has a bias whose scale is not a constant")
    return node.input[position], np.squeeze(first * second)


def _all_operands(graph: Graph) -> Iterator[tuple[NodeProto, Operand]]:
    for node in graph.nodes:
        inputs, output = operands(node) or ([], None)
        yield from ((node, operand) for operand in inputs)
        if output and (inputs or node.input[0] not in graph.constants):
            yield node, output


def read_parameters(graph: Graph) -> dict[str, list[Parameters]]:
    by_tensor: dict[str, list[Parameters]] = {}
    zero = np.zeros((), np.int64)
    for node, operand in _all_operands(graph):
        if operand.scale in graph.constants:
            parameters = Parameters(
                graph.constants[operand.scale],
                graph.constants.get(operand.zero_point, zero),
                graph.constants.get(operand.tensor),
                scale_axis(node),
            )
            by_tensor.setdefault(operand.tensor, []).append(parameters)
    for name, scale in filter(None, (integer_bias(graph, node) for node in graph.nodes)):
        by_tensor.setdefault(name, []).append(
            Parameters(scale, zero, graph.constants.get(name), -1)
        )
    return by_tensor


def encoding_of(graph: Graph, operand: Operand) -> Encoding | None:
    """The operand's encoding, if it has one constant scale and zero point for the whole tensor."""
    scale, zero_point = graph.constants.get(operand.scale), graph.constants.get(operand.zero_point)
    if not operand.zero_point:
        known = graph.types.get(operand.tensor) or graph.constants.get(operand.tensor)
        zero_point = np.zeros((), np.uint8 if known is None else known.dtype)
    if scale is None or zero_point is None or zero_point.dtype.kind not in "iu":
        return None
    if len(np.unique(scale)) != 1 or len(np.unique(zero_point)) != 1:
        return None
    return Encoding.of_type(zero_point.dtype, scale.flat[0], zero_point.flat[0])


def coded_tensors(graph: Graph) -> dict[str, Operand]:
    """The activations that are quantized with a per-tensor scale."""
    by_tensor = {
        operand.tensor: operand
        for _, operand in _all_operands(graph)
        if operand.tensor not in graph.constants
        if (encoding := encoding_of(graph, operand)) and encoding.bits <= _MAX_CODE_BITS
    }
    links = [
        (node.input[0], result)
        for node in graph.nodes
        if node.op_type in SCALE_PRESERVING and node.input[0] not in graph.constants
        for result in value_outputs(node)
    ]
    backward = [(result, source) for source, result in reversed(links)]
    for known, other in (*backward, *links):
        if known in by_tensor:
            by_tensor.setdefault(other, replace(by_tensor[known], tensor=other))
    return by_tensor


def value_outputs(node: NodeProto) -> list[str]:
    """A node's outputs, without MaxPool's indices."""
    return list(filter(None, node.output[: 1 if node.op_type == "MaxPool" else None]))


def lost_parameters(
    source: dict[str, list[Parameters]], converted: dict[str, list[Parameters]]
) -> list[str]:
    """The source's tensors whose parameters were not preserved exactly."""
    kept: dict[str, list[Parameters]] = {name: [] for name in source}
    for name, uses in converted.items():
        # A source's own names may contain the separator too, as PyTorch's onnx::Conv_1 does.
        while name and name not in source:
            name = name.rpartition(DERIVED)[0]
        kept.get(name, []).extend(uses)
    return [
        name
        for name, uses in source.items()
        if not all(any(use.preserved_in(other) for other in kept[name]) for use in uses)
    ]


def _same_values(a: Array, b: Array) -> bool:
    return bool((a.size == b.size or 1 in (a.size, b.size)) and (a.ravel() == b.ravel()).all())
