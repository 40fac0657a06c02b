"""The weights, scales and zero points of a model that is already quantized."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from onnx import NodeProto

from pytest_npu.models.graph import Graph
from pytest_npu.tensors import Array, Encoding

# An importer that needs several tensors for one of the source's names them NAME::PURPOSE.
DERIVED = "::"

_ONE_INPUT = ("Sigmoid", "LeakyRelu", "GlobalAveragePool", "AveragePool", "Softmax", "ReduceMean")
# For each operator on integers: where its quantized inputs stand (the scale and the zero point
# follow each), and where its output's scale stands.
_LAYOUTS = {
    **{f"QLinear{name}": ((0, 3), 6) for name in ("Conv", "MatMul", "Add", "Mul")},
    **{f"QLinear{name}": ((0,), 3) for name in _ONE_INPUT},
    "QGemm": ((0, 3), 7),
    "QuantizeLinear": ((), 1),
    "DequantizeLinear": ((0,), None),
}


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

    def survive_in(self, other: "Parameters") -> bool:
        return (
            _same_values(self.scale, other.scale)
            and _same_values(self.zero_point, other.zero_point)
            and (self.codes is None or _same_but_for_layout(self.codes, other.codes))
        )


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


def _all_operands(graph: Graph) -> Iterator[Operand]:
    for node in graph.nodes:
        inputs, output = operands(node) or ([], None)
        yield from inputs
        if output and node.input[0] not in graph.constants:
            yield output


def read_parameters(graph: Graph) -> dict[str, list[Parameters]]:
    found: dict[str, list[Parameters]] = {}
    for operand in _all_operands(graph):
        if operand.scale in graph.constants:
            zero_point = graph.constants.get(operand.zero_point, np.zeros((), np.int64))
            parameters = Parameters(
                graph.constants[operand.scale], zero_point, graph.constants.get(operand.tensor)
            )
            found.setdefault(operand.tensor.partition(DERIVED)[0], []).append(parameters)
    return found


def encoding_of(graph: Graph, operand: Operand) -> Encoding | None:
    """None unless one constant scale and zero point serve the whole tensor."""
    scale, zero_point = graph.constants.get(operand.scale), graph.constants.get(operand.zero_point)
    if not operand.zero_point:
        known = graph.types.get(operand.tensor) or graph.constants.get(operand.tensor)
        zero_point = np.zeros((), np.uint8 if known is None else known.dtype)
    if scale is None or zero_point is None or zero_point.dtype.kind not in "iu":
        return None
    if len(np.unique(scale)) != 1 or len(np.unique(zero_point)) != 1:
        return None
    return Encoding.of_type(zero_point.dtype, scale.flat[0], zero_point.flat[0])


def encodings(graph: Graph) -> dict[str, Encoding]:
    """Of each integer tensor that an operator gives a scale."""
    found = {operand.tensor: encoding_of(graph, operand) for operand in _all_operands(graph)}
    return {name: encoding for name, encoding in found.items() if encoding}


def lost_parameters(
    source: dict[str, list[Parameters]], converted: dict[str, list[Parameters]]
) -> list[str]:
    """The source's tensors whose parameters did not come through exactly."""
    return [
        name
        for name, uses in source.items()
        if not all(any(use.survive_in(kept) for kept in converted.get(name, [])) for use in uses)
    ]


def _same_values(a: Array, b: Array) -> bool:
    return bool((a.size == b.size or 1 in (a.size, b.size)) and (a.ravel() == b.ravel()).all())


def _same_but_for_layout(a: Array, b: Array | None) -> bool:
    if b is None:
        return False
    a, b = a.squeeze(), b.squeeze()
    return any(np.array_equal(a.transpose(order), b) for order in permutations(range(a.ndim)))
