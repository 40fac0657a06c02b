"""A form as a float TFLite model, where TFLite has its like."""

from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from pytest_npu.tensors import Array, Shape
from pytest_npu.tools.sweep.forms import CHANNELS, SIZE, Form

_SAME, _VALID = schema.Padding.SAME, schema.Padding.VALID
_PLAIN = {
    "Add": ("ADD", "Add"),
    "Sub": ("SUB", "Sub"),
    "Mul": ("MUL", "Mul"),
    "Relu": ("RELU", None),
    "Sigmoid": ("LOGISTIC", None),
    "Tanh": ("TANH", None),
    "PRelu": ("PRELU", None),
}


@dataclass(frozen=True)
class _Operator:
    code: str
    options: str | None
    fields: dict[str, Any]
    constants: tuple[Array, ...] = ()


def channels_last(shape: Shape) -> Shape:
    return (shape[0], *shape[2:], shape[1])


def _windowed(form: Form, given: list[Array]) -> _Operator | None:
    """TFLite pads by a rule, so any padding becomes SAME."""
    attributes = form.attributes
    groups, pads = attributes.get("group", 1), attributes["pads"]
    unlike = attributes.get("ceil_mode") or attributes.get("count_include_pad")
    if unlike or groups not in (1, CHANNELS) or len(set(pads)) > 1:
        return None
    fields = dict(zip(("strideH", "strideW"), attributes["strides"], strict=True))
    fields["padding"] = _SAME if any(pads) else _VALID
    if form.operator != "Conv":
        fields["filterHeight"], fields["filterWidth"] = attributes["kernel_shape"]
        code = "MAX_POOL_2D" if form.operator == "MaxPool" else "AVERAGE_POOL_2D"
        return _Operator(code, "Pool2D", fields)
    fields["dilationHFactor"], fields["dilationWFactor"] = attributes.get("dilations", (1, 1))
    weights, bias = given
    if groups == 1:
        return _Operator("CONV_2D", "Conv2D", fields, (weights.transpose(0, 2, 3, 1), bias))
    fields["depthMultiplier"], weights = 1, weights.transpose(1, 2, 3, 0)
    return _Operator("DEPTHWISE_CONV_2D", "DepthwiseConv2D", fields, (weights, bias))


def _operator(form: Form) -> _Operator | None:
    attributes, given = form.attributes, [each for each in form.constants if each is not None]
    match form.operator:
        case "Conv" | "MaxPool" | "AveragePool":
            return _windowed(form, given)
        case name if name in _PLAIN:
            return _Operator(*_PLAIN[name], {}, tuple(each.transpose(1, 2, 0) for each in given))
        case "LeakyRelu":
            return _Operator("LEAKY_RELU", "LeakyRelu", attributes)
        case "Softmax":
            return _Operator("SOFTMAX", "Softmax", {"beta": 1.0})
        case "Gemm":
            return _Operator("FULLY_CONNECTED", "FullyConnected", {}, tuple(given))
        case "ReduceMean":
            return _Operator("MEAN", "Reducer", {"keepDims": True}, (np.array([1, 2], np.int32),))
        case "Concat":
            axis = channels_last((0, 1, 2, 3)).index(attributes["axis"])
            return _Operator("CONCATENATION", "Concatenation", {"axis": axis})
        case "Pad" if attributes["mode"] == "constant":
            pads = given[0].reshape(2, 4).T[[0, 2, 3, 1]].astype(np.int32)
            return _Operator("PAD", "Pad", {}, (pads,))
        case "Resize":
            coordinates = attributes["coordinate_transformation_mode"]
            fields = {
                "alignCorners": coordinates == "align_corners",
                "halfPixelCenters": coordinates == "half_pixel",
            }
            size = (np.array([2 * SIZE] * 2, np.int32),)
            if attributes["mode"] == "linear":
                return _Operator("RESIZE_BILINEAR", "ResizeBilinear", fields, size)
            return _Operator("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", fields, size)
    return None


def tflite_model(form: Form, result: Shape) -> bytes | None:
    """`result` is the shape that the ONNX form gives."""
    if (found := _operator(form)) is None:
        return None
    model, subgraph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers = 3, [subgraph], [schema.BufferT()]
    subgraph.name, subgraph.tensors = "main", []

    def add(name: str, shape: Shape, value: Array | None = None) -> int:
        tensor, buffer = schema.TensorT(), schema.BufferT()
        tensor.name, tensor.shape, tensor.buffer = name, shape, len(model.buffers)
        if value is not None:
            tensor.type = getattr(schema.TensorType, value.dtype.name.upper())
            buffer.data = np.frombuffer(value.tobytes(), np.uint8)
        model.buffers.append(buffer)
        subgraph.tensors.append(tensor)
        return len(subgraph.tensors) - 1

    subgraph.inputs = [add(name, channels_last(form.shape)) for name in form.inputs]
    operands = [add(f"operand{i}", each.shape, each) for i, each in enumerate(found.constants)]
    subgraph.outputs = [add("y", channels_last(result))]
    operator, code = schema.OperatorT(), schema.OperatorCodeT()
    operator.inputs, operator.outputs = subgraph.inputs + operands, subgraph.outputs
    if found.options:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{found.options}Options")
        operator.builtinOptions = getattr(schema, f"{found.options}OptionsT")()
        vars(operator.builtinOptions).update(found.fields)
    code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, found.code)
    subgraph.operators, model.operatorCodes = [operator], [code]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
