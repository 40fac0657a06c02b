"""Writes small .tflite files with LiteRT's schema."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3


@dataclass(frozen=True)
class Codes:
    """How an integer tensor stands for real values."""

    scale: object
    zero_point: int = 0
    dtype: str = "int8"
    axis: int = 0


def options(kind, **fields):
    found = getattr(schema, f"{kind}OptionsT")()
    assert fields.keys() <= vars(found).keys(), f"{kind} has only {list(vars(found))}"
    vars(found).update(fields)
    return found


def window(kind, padding=SAME, strides=(1, 1), **fields):
    return options(kind, padding=padding, strideH=strides[0], strideW=strides[1], **fields)


class Net:
    """Tensors go by their index. Those that no operator reads are the outputs."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []

    def tensor(self, shape, kind="float32", name=None):
        """`kind` is a type's name, or `Codes`."""
        tensor, index = schema.TensorT(), len(self.graph.tensors)
        tensor.name, tensor.shape = f"t{index}" if name is None else name, list(shape)
        tensor.type = getattr(schema.TensorType, getattr(kind, "dtype", kind).upper())
        if isinstance(kind, Codes):
            tensor.quantization = stored = schema.QuantizationParametersT()
            stored.scale = np.ravel(kind.scale).astype(np.float32)
            stored.zeroPoint = [kind.zero_point] * len(stored.scale)
            stored.quantizedDimension = kind.axis
        self.graph.tensors.append(tensor)
        return index

    def input(self, shape, kind="float32", name=None):
        self.graph.inputs.append(self.tensor(shape, kind, name))
        return self.graph.inputs[-1]

    def constant(self, values, kind="int32", name=None):
        values = np.asarray(values, getattr(kind, "dtype", kind))
        index, buffer = self.tensor(values.shape, kind, name), schema.BufferT()
        buffer.data = np.frombuffer(values.tobytes(), np.uint8)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return index

    def weights(self, *shape, kind="float32"):
        return self.constant(self.rng.normal(0, 0.5, shape), kind)

    def add(self, operator, inputs, outputs, settings=None):
        code, op = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, operator, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if operator == "BROADCAST_TO" else 1  # it has no first
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode = operator
        op.opcodeIndex, op.inputs, op.outputs = len(self.model.operatorCodes), inputs, outputs
        if settings:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, type(settings).__name__[:-1])
            op.builtinOptions = settings
        self.model.operatorCodes.append(code)
        self.graph.operators.append(op)

    def op(self, operator, inputs, settings=None, shape=(), kind="float32", name=None):
        """LiteRT works out a result's shape by itself. TFLite Micro needs it given."""
        result = self.tensor(shape, kind, name)
        self.add(operator, inputs, [result], settings)
        return result

    def packed(self):
        if self.graph.outputs is None:
            read = {index for op in self.graph.operators for index in op.inputs}
            made = [index for op in self.graph.operators for index in op.outputs]
            self.graph.outputs = [index for index in made if index not in read]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def save(self, folder):
        path = folder / "model.tflite"
        path.write_bytes(self.packed())
        return path
