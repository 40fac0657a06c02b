"""Writes an operator configuration as a float TFLite model, if TFLite can express it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from pytest_npu.models.tflite.writer import TfliteWriter
from pytest_npu.tensors import Array, Shape
from pytest_npu.tools.sweep.operators import CHANNELS, SIZE, Config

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


def _windowed(config: Config, given: list[Array]) -> _Operator | None:
    """A convolution or pool. TFLite has no explicit padding, so any padding becomes SAME."""
    attributes = config.attributes
    groups, pads = attributes.get("group", 1), attributes["pads"]
    unsupported = attributes.get("ceil_mode") or attributes.get("count_include_pad")
    if unsupported or groups not in (1, CHANNELS) or len(set(pads)) > 1:
        return None
    fields = dict(zip(("strideH", "strideW"), attributes["strides"], strict=True))
    fields["padding"] = _SAME if any(pads) else _VALID
    if config.operator != "Conv":
        fields["filterHeight"], fields["filterWidth"] = attributes["kernel_shape"]
        code = "MAX_POOL_2D" if config.operator == "MaxPool" else "AVERAGE_POOL_2D"
        return _Operator(code, "Pool2D", fields)
    fields["dilationHFactor"], fields["dilationWFactor"] = attributes.get("dilations", (1, 1))
    weights, bias = given
    if groups == 1:
        return _Operator("CONV_2D", "Conv2D", fields, (weights.transpose(0, 2, 3, 1), bias))
    fields["depthMultiplier"], weights = 1, weights.transpose(1, 2, 3, 0)
    return _Operator("DEPTHWISE_CONV_2D", "DepthwiseConv2D", fields, (weights, bias))


def _operator(config: Config) -> _Operator | None:
    attributes, given = (
        config.attributes,
        [value for value in config.constants if value is not None],
    )
    match config.operator:
        case "Conv" | "MaxPool" | "AveragePool":
            return _windowed(config, given)
        case name if name in _PLAIN:
            return _Operator(*_PLAIN[name], {}, tuple(value.transpose(1, 2, 0) for value in given))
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


def tflite_model(config: Config, result: Shape) -> bytes | None:
    """Write the model. `result` is the output shape of the ONNX version."""
    if (op := _operator(config)) is None:
        return None
    shapes = dict.fromkeys(config.inputs, channels_last(config.shape)) | {
        "y": channels_last(result)
    }
    constants = {f"operand{index}": value for index, value in enumerate(op.constants)}
    writer = TfliteWriter(shapes, constants)
    writer.add(op.code, op.options, [*config.inputs, *constants], "y", **op.fields)
    return writer.finish(config.inputs, ["y"])
