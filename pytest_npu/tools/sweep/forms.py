"""The operators of a sweep and their forms, in ONNX's terms."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

import numpy as np

from pytest_npu.tensors import Array, Shape

CHANNELS, SIZE = 16, 32
MAP: Shape = (1, CHANNELS, SIZE, SIZE)
VECTOR: Shape = (1, 64)
INPUTS = ("x", "other")


@dataclass(frozen=True)
class Form:
    operator: str
    traits: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    constants: tuple[Array | None, ...] = ()  # the operands after the inputs
    inputs: tuple[str, ...] = INPUTS[:1]
    shape: Shape = MAP

    @property
    def name(self) -> str:
        return "_".join(filter(None, [self.operator, self.traits]))


def _uniform(low: float, high: float, *shape: int) -> Array:
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


def _weights(*shape: int) -> tuple[Array, Array]:
    """With a bias. The result is about as large as the input."""
    bound = (3 / prod(shape[1:])) ** 0.5
    return _uniform(-bound, bound, *shape), _uniform(-0.5, 0.5, shape[0])


def _window(kernel: int, stride: int, pad: int) -> tuple[str, dict[str, Any]]:
    attributes = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
    return f"k{kernel}_s{stride}_p{pad}", attributes


def _windows(*kernels: int) -> Iterator[tuple[str, dict[str, Any]]]:
    for kernel, stride in product(kernels, (1, 2)):
        for pad in sorted({0, (kernel - 1) // 2}):
            yield _window(kernel, stride, pad)


def _conv(traits: str, attributes: dict[str, Any], **more: Any) -> Form:
    attributes = attributes | more
    depth = CHANNELS // attributes.get("group", 1)
    return Form("Conv", traits, attributes, _weights(CHANNELS, depth, *attributes["kernel_shape"]))


def _convolutions() -> Iterator[Form]:
    for window in (*_windows(1, 3, 5), _window(7, 2, 3)):
        yield _conv(*window)
    for traits, attributes in _windows(3, 5):
        yield _conv(f"{traits}_depthwise", attributes, group=CHANNELS)
    yield _conv("k3_s1_p1_groups4", _window(3, 1, 1)[1], group=4)
    yield _conv("k3_s1_p2_dilation2", _window(3, 1, 2)[1], dilations=[2, 2])
    yield _conv("k3_s2_pad_end", _window(3, 2, 0)[1], pads=[0, 0, 1, 1])
    yield _conv("k1x3_s1_p0", _window(1, 1, 0)[1], kernel_shape=[1, 3])
    for traits, attributes in (_window(2, 2, 0), _window(3, 2, 1), _window(4, 2, 1)):
        weights = _weights(CHANNELS, CHANNELS, *attributes["kernel_shape"])
        yield Form("ConvTranspose", traits, attributes, weights)


def _pools() -> Iterator[Form]:
    for traits, attributes in _windows(2, 3, 5):
        yield Form("MaxPool", traits, attributes)
        if not any(attributes["pads"]):
            yield Form("AveragePool", traits, attributes)
            continue
        for counted, word in enumerate(("exclude", "include")):
            counting = attributes | {"count_include_pad": counted}
            yield Form("AveragePool", f"{traits}_{word}_pad", counting)
    traits, attributes = _window(3, 2, 0)
    for kind in ("Max", "Average"):
        yield Form(f"{kind}Pool", f"{traits}_ceil", attributes | {"ceil_mode": 1})
        yield Form(f"Global{kind}Pool")
    yield Form("ReduceMean", "hw", {"axes": [2, 3]})


def _arithmetic() -> Iterator[Form]:
    per_channel = _uniform(0.5, 1, CHANNELS, 1, 1)
    for operator in ("Add", "Sub", "Mul"):
        yield Form(operator, inputs=INPUTS)
        yield Form(operator, "per_channel", constants=(per_channel,))
    for operator in ("Relu", "Sigmoid", "HardSigmoid", "Tanh"):
        yield Form(operator)
    yield Form("LeakyRelu", attributes={"alpha": 0.1})
    yield Form("PRelu", constants=(per_channel / 2,))
    yield Form("Clip", "0_to_2", constants=(np.array(0, np.float32), np.array(2, np.float32)))
    gain, shift = per_channel.ravel(), _uniform(-0.5, 0.5, CHANNELS)
    yield Form("BatchNormalization", constants=(gain, shift, shift[::-1], gain[::-1]))
    yield Form("Softmax", attributes={"axis": -1}, shape=(1, CHANNELS))
    weights, bias = _weights(CHANNELS, VECTOR[1])
    yield Form("Gemm", attributes={"transB": 1}, constants=(weights, bias), shape=VECTOR)
    yield Form("MatMul", constants=(weights.T,), shape=VECTOR)


def _movements() -> Iterator[Form]:
    for axis in (1, 2, 3):
        yield Form("Concat", f"axis{axis}", {"axis": axis}, inputs=INPUTS)
    resizings = [("nearest", "asymmetric")]
    resizings += [("linear", each) for each in ("asymmetric", "half_pixel", "align_corners")]
    for mode, coordinates in resizings:
        attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
        attributes |= {"nearest_mode": "floor"} if mode == "nearest" else {}
        scales = np.array([1, 1, 2, 2], np.float32)
        yield Form("Resize", f"x2_{mode}_{coordinates}", attributes, (None, scales))
    for mode in ("constant", "edge", "reflect"):
        yield Form("Pad", mode, {"mode": mode}, (np.array([0, 0, 1, 2, 0, 0, 2, 1]),))
    for mode in ("DCR", "CRD"):
        yield Form("DepthToSpace", f"block2_{mode}", {"blocksize": 2, "mode": mode})
    yield Form("SpaceToDepth", "block2", {"blocksize": 2})
    yield Form("Transpose", "0231", {"perm": [0, 2, 3, 1]})
    for step in (1, 2):
        bounds = [1, 1], [SIZE, SIZE], [2, 3], [step, step]
        yield Form("Slice", f"step{step}", constants=tuple(map(np.array, bounds)))


def all_forms() -> list[Form]:
    return [*_convolutions(), *_pools(), *_arithmetic(), *_movements()]
