"""Writes .tflite files."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from pytest_npu.tensors import Array, Shape


class TfliteWriter:
    """Builds a model, operator by operator. Tensors are referred to by name."""

    def __init__(self, shapes: dict[str, Shape], constants: dict[str, Array]) -> None:
        self._names = [*shapes, *constants]
        shapes = shapes | {name: value.shape for name, value in constants.items()}
        tensors = [_table("Tensor", name=name, shape=shapes[name]) for name in self._names]
        self._graph = _table("SubGraph", name="main", tensors=tensors, operators=[])
        self._model = _table("Model", version=3, subgraphs=[self._graph], operatorCodes=[])
        self._model.buffers = [_table("Buffer")]
        for name, value in constants.items():
            set_constant(self._model, tensors[self._names.index(name)], value)

    def add(
        self, code: str, options: str | None, inputs: Sequence[str], output: str, **fields: Any
    ) -> None:
        """Add an operator, such as "CONV_2D". `fields` fill its options table, such as "Conv2D"."""
        operator = _table("Operator", inputs=self._indices(inputs), outputs=self._indices([output]))
        operator.opcodeIndex = _code_index(self._model, code)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = _table(f"{options}Options", **fields)
        self._graph.operators.append(operator)

    def quantize(self, name: str, scale: float) -> None:
        """Give a tensor a scale and a zero point of 0. One that is not a constant becomes int8."""
        tensor = self._graph.tensors[self._names.index(name)]
        tensor.quantization = _table("QuantizationParameters", scale=[scale], zeroPoint=[0])
        if not tensor.buffer:
            tensor.type = schema.TensorType.INT8

    def finish(self, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
        self._graph.inputs, self._graph.outputs = self._indices(inputs), self._indices(outputs)
        drop_unused(self._model)
        return pack(self._model)

    def _indices(self, names: Sequence[str]) -> list[int]:
        return [self._names.index(name) for name in names]


def _table(kind: str, **fields: Any) -> Any:
    table = getattr(schema, f"{kind}T")()
    vars(table).update(fields)
    return table


def _code_index(model: Any, code: str) -> int:
    """The place of an operator in the model's list of codes, to which it is added if new."""
    number, codes = getattr(schema.BuiltinOperator, code), model.operatorCodes
    if all(entry.builtinCode != number for entry in codes):
        codes.append(_table("OperatorCode", deprecatedBuiltinCode=number, builtinCode=number))
    return [entry.builtinCode for entry in codes].index(number)


def append_reshape(model: Any, operand: int, shape: Shape) -> int:
    """Add a RESHAPE of a tensor that is not quantized, and return the index of its result."""
    graph = model.subgraphs[0]
    sizes, result = len(graph.tensors), len(graph.tensors) + 1
    graph.tensors.append(_table("Tensor", shape=[len(shape)]))
    graph.tensors.append(_table("Tensor", shape=shape, type=graph.tensors[operand].type))
    set_constant(model, graph.tensors[sizes], np.array(shape, np.int32))
    operator = _table("Operator", inputs=[operand, sizes], outputs=[result])
    operator.opcodeIndex = _code_index(model, "RESHAPE")
    graph.operators.append(operator)
    return result


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def set_constant(model: Any, tensor: Any, value: Array) -> None:
    """Give a tensor these values and their type, in a buffer of its own."""
    tensor.type = getattr(schema.TensorType, value.dtype.name.upper())
    tensor.buffer = len(model.buffers)
    model.buffers.append(_table("Buffer", data=np.frombuffer(value.tobytes(), np.uint8)))


def drop_unused(model: Any) -> None:
    """Remove the tensors, buffers and operator codes that a model's only subgraph does not use."""

    def keep(items: list[Any], used: set[int]) -> dict[int, int]:
        items[:] = [items[index] for index in sorted(used)]
        return {old: new for new, old in enumerate(sorted(used))}

    (graph,) = model.subgraphs
    references = [
        (user, field, indices)
        for user in (graph, *graph.operators)
        for field in ("inputs", "outputs", "intermediates")
        if (indices := getattr(user, field, None)) is not None
    ]
    used = {int(index) for *_, indices in references for index in indices}
    tensors = keep(graph.tensors, used - {-1}) | {-1: -1}  # -1 is an omitted operand
    for user, field, indices in references:
        setattr(user, field, [tensors[index] for index in indices])
    codes = keep(model.operatorCodes, {op.opcodeIndex for op in graph.operators})
    for op in graph.operators:
        op.opcodeIndex = codes[op.opcodeIndex]
    buffers = keep(model.buffers, {0, *(tensor.buffer for tensor in graph.tensors)})
    for tensor in graph.tensors:
        tensor.buffer = buffers[tensor.buffer]
