"""The operators of a sweep and their configurations, in ONNX and as float TFLite models."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

import numpy as np

from pytest_npu.errors import missing_extra
from pytest_npu.tensors import Array, Shape

CHANNELS, SIZE = 16, 32
MAP: Shape = (1, CHANNELS, SIZE, SIZE)
VECTOR: Shape = (1, 64)
INPUTS = ("x", "other")
_SAME, _VALID = 0, 1  # TFLite's kinds of padding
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
class Config:
    """One operator with its attributes and constant operands."""

    operator: str
    suffix: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    constants: tuple[Array | None, ...] = ()  # the operands after the inputs
    inputs: tuple[str, ...] = INPUTS[:1]
    shape: Shape = MAP

    @property
    def name(self) -> str:
        return "_".join(filter(None, [self.operator, self.suffix]))


def _uniform(low: float, high: float, *shape: int) -> Array:
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


def _weights(*shape: int) -> tuple[Array, Array]:
    """Random weights and a bias, with which the output is about as large as the input."""
    bound = (3 / prod(shape[1:])) ** 0.5
    return _uniform(-bound, bound, *shape), _uniform(-0.5, 0.5, shape[0])


def _window(kernel: int, stride: int, pad: int) -> tuple[str, dict[str, Any]]:
    attributes = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
    return f"k{kernel}_s{stride}_p{pad}", attributes


def _windows(*kernels: int) -> Iterator[tuple[str, dict[str, Any]]]:
    for kernel, stride in product(kernels, (1, 2)):
        for pad in sorted({0, (kernel - 1) // 2}):
            yield _window(kernel, stride, pad)


def _conv(suffix: str, attributes: dict[str, Any], **more: Any) -> Config:
    attributes = attributes | more
    depth = CHANNELS // attributes.get("group", 1)
    return Config(
        "Conv", suffix, attributes, _weights(CHANNELS, depth, *attributes["kernel_shape"])
    )


def _convolutions() -> Iterator[Config]:
    for window in (*_windows(1, 3, 5), _window(7, 2, 3)):
        yield _conv(*window)
    for suffix, attributes in _windows(3, 5):
        yield _conv(f"{suffix}_depthwise", attributes, group=CHANNELS)
    yield _conv("k3_s1_p1_groups4", _window(3, 1, 1)[1], group=4)
    yield _conv("k3_s1_p2_dilation2", _window(3, 1, 2)[1], dilations=[2, 2])
    yield _conv("k3_s2_pad_end", _window(3, 2, 0)[1], pads=[0, 0, 1, 1])
    yield _conv("k1x3_s1_p0", _window(1, 1, 0)[1], kernel_shape=[1, 3])
    for suffix, attributes in (_window(2, 2, 0), _window(3, 2, 1), _window(4, 2, 1)):
        weights = _weights(CHANNELS, CHANNELS, *attributes["kernel_shape"])
        yield Config("ConvTranspose", suffix, attributes, weights)


def _pools() -> Iterator[Config]:
    for suffix, attributes in _windows(2, 3, 5):
        yield Config("MaxPool", suffix, attributes)
        if not any(attributes["pads"]):
            yield Config("AveragePool", suffix, attributes)
            continue
        for counted, word in enumerate(("exclude", "include")):
            counting = attributes | {"count_include_pad": counted}
            yield Config("AveragePool", f"{suffix}_{word}_pad", counting)
    suffix, attributes = _window(3, 2, 0)
    for kind in ("Max", "Average"):
        yield Config(f"{kind}Pool", f"{suffix}_ceil", attributes | {"ceil_mode": 1})
        yield Config(f"Global{kind}Pool")
    # As before a classifier. A kernel can go wrong once the channels outnumber the chip's lanes.
    yield Config("AveragePool", "whole_map", _window(8, 8, 0)[1], shape=(1, 64, 8, 8))
    yield Config("ReduceMean", "hw", {"axes": [2, 3]})


def _arithmetic() -> Iterator[Config]:
    per_channel = _uniform(0.5, 1, CHANNELS, 1, 1)
    for operator in ("Add", "Sub", "Mul"):
        yield Config(operator, inputs=INPUTS)
        yield Config(operator, "per_channel", constants=(per_channel,))
    for operator in ("Relu", "Sigmoid", "HardSigmoid", "Tanh"):
        yield Config(operator)
    yield Config("LeakyRelu", attributes={"alpha": 0.1})
    yield Config("PRelu", constants=(per_channel / 2,))
    yield Config("Clip", "0_to_2", constants=(np.array(0, np.float32), np.array(2, np.float32)))
    gain, shift = per_channel.ravel(), _uniform(-0.5, 0.5, CHANNELS)
    yield Config("BatchNormalization", constants=(gain, shift, shift[::-1], gain[::-1]))
    yield Config("Softmax", attributes={"axis": -1}, shape=(1, CHANNELS))
    weights, bias = _weights(CHANNELS, VECTOR[1])
    yield Config("Gemm", attributes={"transB": 1}, constants=(weights, bias), shape=VECTOR)
    yield Config("MatMul", constants=(weights.T,), shape=VECTOR)


def _movements() -> Iterator[Config]:
    for axis in (1, 2, 3):
        yield Config("Concat", f"axis{axis}", {"axis": axis}, inputs=INPUTS)
    resizings = [("nearest", "asymmetric")]
    resizings += [("linear", name) for name in ("asymmetric", "half_pixel", "align_corners")]
    for mode, coordinates in resizings:
        attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
        attributes |= {"nearest_mode": "floor"} if mode == "nearest" else {}
        scales = np.array([1, 1, 2, 2], np.float32)
        yield Config("Resize", f"x2_{mode}_{coordinates}", attributes, (None, scales))
    for mode in ("constant", "edge", "reflect"):
        yield Config("Pad", mode, {"mode": mode}, (np.array([0, 0, 1, 2, 0, 0, 2, 1]),))
    for mode in ("DCR", "CRD"):
        yield Config("DepthToSpace", f"block2_{mode}", {"blocksize": 2, "mode": mode})
    yield Config("SpaceToDepth", "block2", {"blocksize": 2})
    yield Config("Transpose", "0231", {"perm": [0, 2, 3, 1]})
    for step in (1, 2):
        bounds = [1, 1], [SIZE, SIZE], [2, 3], [step, step]
        yield Config("Slice", f"step{step}", constants=tuple(map(np.array, bounds)))


def all_configs() -> list[Config]:
    return [*_convolutions(), *_pools(), *_arithmetic(), *_movements()]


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
    """Write the model, if TFLite can express it. `result` is the ONNX version's output shape."""
    try:
        from pytest_npu.models.tflite.writer import TfliteWriter
    except ModuleNotFoundError:
        raise missing_extra("a TFLite model", "tflite") from None
    if (op := _operator(config)) is None:
        return None
    shapes = dict.fromkeys(config.inputs, channels_last(config.shape)) | {
        "y": channels_last(result)
    }
    constants = {f"operand{index}": value for index, value in enumerate(op.constants)}
    writer = TfliteWriter(shapes, constants)
    writer.add(op.code, op.options, [*config.inputs, *constants], "y", **op.fields)
    return writer.finish(config.inputs, ["y"])
