"""Operators that ONNX has channels-first, and the other layers with weights."""

from typing import Any

import numpy as np
from onnx import helper

from pytest_npu.models.graph import Graph
from pytest_npu.models.runtime import OrtSession
from pytest_npu.models.tflite.importer import TO_NCHW, Importer
from pytest_npu.tensors import Array

_SAME = 0


def _pads(
    at: Importer, large: int, small: int, kernel: list[int], dilations: list[int]
) -> list[int]:
    """SAME puts the odd pixel at the end."""
    strides = at.options.strideH, at.options.strideW
    axes = zip(at.shape(large)[1:3], at.shape(small)[1:3], kernel, strides, dilations, strict=True)
    totals = [max((n - 1) * s + (k - 1) * d + 1 - size, 0) for size, n, k, s, d in axes]
    if at.options.padding != _SAME:
        return [0] * 4
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]


def _bias(at: Importer, position: int) -> list[str]:
    return [at.tensor(index) for index in at.inputs[position : position + 1] if index >= 0]


def _kernel(at: Importer, position: int, order: tuple[int, ...]) -> str:
    at.values(position)
    return at.weights(at.inputs[position], order)


def conv(at: Importer) -> None:
    x, shape, options = at.inputs[0], at.shape(at.inputs[1]), at.options
    depthwise = at.file.operator_name(at.op) == "DEPTHWISE_CONV_2D"
    kernel, dilations = list(shape[1:3]), [options.dilationHFactor, options.dilationWFactor]
    result = at.node(
        "Conv",
        at.tensor(x, True),
        _kernel(at, 1, (3, 0, 1, 2) if depthwise else TO_NCHW),
        *_bias(at, 2),
        kernel_shape=kernel,
        strides=[options.strideH, options.strideW],
        dilations=dilations,
        pads=_pads(at, x, at.outputs[0], kernel, dilations),
        group=at.shape(x)[3] // (1 if depthwise else shape[3]),
    )
    at.define(result, True)


def transpose_conv(at: Importer) -> None:
    x, result, kernel = at.inputs[2], at.outputs[0], list(at.shape(at.inputs[1])[1:3])
    strides = [at.options.strideH, at.options.strideW]
    before = _pads(at, result, x, kernel, [1, 1])[:2]
    axes = zip(at.shape(x)[1:3], strides, kernel, at.shape(result)[1:3], before, strict=True)
    after = [(n - 1) * s + k - size - first for n, s, k, size, first in axes]
    value = at.node(
        "ConvTranspose",
        at.tensor(x, True),
        _kernel(at, 1, (3, 0, 1, 2)),
        *_bias(at, 3),
        kernel_shape=kernel,
        strides=strides,
        pads=before + [max(amount, 0) for amount in after],
        output_padding=[max(-amount, 0) for amount in after],
    )
    at.define(value, True)


def pool(at: Importer) -> None:
    x, options = at.inputs[0], at.options
    kernel = [options.filterHeight, options.filterWidth]
    result = at.node(
        "MaxPool" if at.file.operator_name(at.op) == "MAX_POOL_2D" else "AveragePool",
        at.tensor(x, True),
        kernel_shape=kernel,
        strides=[options.strideH, options.strideW],
        pads=_pads(at, x, at.outputs[0], kernel, [1, 1]),
    )
    at.define(result, True)


def resize(at: Importer) -> None:
    options, linear = at.options, at.file.operator_name(at.op) == "RESIZE_BILINEAR"
    corners = bool(options and options.alignCorners)
    centres = bool(options and options.halfPixelCenters)
    attrs = {
        "mode": "linear" if linear else "nearest",
        "coordinate_transformation_mode": (
            "align_corners" if corners else "half_pixel" if centres else "asymmetric"
        ),
        "nearest_mode": "round_prefer_ceil" if corners or centres else "floor",
    }
    x, shape = at.tensor(at.inputs[0], True), at.shape(at.outputs[0])
    sizes = list(zip(at.shape(at.inputs[0])[1:3], shape[1:3], strict=True))
    picks = [_nearest(old, new, corners, centres) for old, new in sizes]
    if linear or all(map(np.array_equal, picks, (_resized_ramp(*pair, attrs) for pair in sizes))):
        at.define(at.node("Resize", x, "", "", at.number(np.take(shape, TO_NCHW)), **attrs), True)
    else:
        # At some ratios, rounding in float32 makes the two runtimes pick different pixels.
        rows = at.node("Gather", x, at.number(picks[0]), axis=2)
        at.define(at.node("Gather", rows, at.number(picks[1]), axis=3), True)


def _nearest(old: int, new: int, corners: bool, centres: bool) -> Array:
    """The pixels that TFLite picks."""
    spanned = corners and new > 1
    step = np.float32(old - spanned) / np.float32(new - spanned)
    positions = (np.arange(new, dtype=np.float32) + np.float32(centres / 2)) * step
    return np.asarray(np.minimum(np.floor(positions.astype(float) + corners / 2), old - 1))


def _resized_ramp(old: int, new: int, attrs: dict[str, Any]) -> Array:
    node = helper.make_node("Resize", ["x", "", "", "size"], ["y"], **attrs)
    graph = Graph([node], {}, [], ["y"], {"": 13})
    graph.constants = {"x": np.arange(old, dtype=np.float32), "size": np.array([new], np.int64)}
    return OrtSession(graph.to_model(), optimize=False).run({})["y"]


def depth_and_space(at: Importer) -> None:
    op_type = at.file.operator_name(at.op).title().replace("_", "")
    at.define(at.node(op_type, at.tensor(at.inputs[0], True), blocksize=at.options.blockSize), True)


def fully_connected(at: Importer) -> None:
    if at.options and at.options.weightsFormat:
        raise at.refuse("shuffled weights")
    x, shape = at.tensor(at.inputs[0]), at.shape(at.outputs[0])
    width = at.shape(at.inputs[1])[1]
    if at.shape(at.inputs[0])[1:] != (width,):
        x = at.rearranged(x, "Reshape", at.number([-1, width]))
    result = at.node("Gemm", x, at.tensor(at.inputs[1]), *_bias(at, 2), transB=1)
    at.define(result, shape=None if len(shape) == 2 else shape)


def batch_matmul(at: Importer) -> None:
    operands = []
    for index, adjoint in zip(at.inputs, (at.options.adjX, at.options.adjY), strict=True):
        *batch, rows, columns = range(len(at.shape(index)))
        x = at.tensor(index)
        operands.append(
            at.rearranged(x, "Transpose", perm=[*batch, columns, rows]) if adjoint else x
        )
    at.define(at.node("MatMul", *operands))
