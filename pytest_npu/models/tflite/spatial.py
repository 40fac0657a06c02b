"""Operators that are channels-first in ONNX, and the other layers with weights."""

from typing import Any

import numpy as np
from onnx import helper

from pytest_npu.models.graph import Graph
from pytest_npu.models.runtime import OrtSession
from pytest_npu.models.tflite.importer import TO_NCHW, TfliteImporter
from pytest_npu.tensors import Array

_SAME = 0


def _pads(
    ctx: TfliteImporter, large: int, small: int, kernel: list[int], dilations: list[int]
) -> list[int]:
    """Explicit padding for SAME or VALID. SAME puts an odd pixel at the end."""
    strides = ctx.options.strideH, ctx.options.strideW
    axes = zip(
        ctx.shape(large)[1:3], ctx.shape(small)[1:3], kernel, strides, dilations, strict=True
    )
    totals = [max((n - 1) * s + (k - 1) * d + 1 - size, 0) for size, n, k, s, d in axes]
    if ctx.options.padding != _SAME:
        return [0] * 4
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]


def _bias(ctx: TfliteImporter, position: int) -> list[str]:
    return [ctx.tensor(index) for index in ctx.inputs[position : position + 1] if index >= 0]


def _kernel(ctx: TfliteImporter, position: int, order: tuple[int, ...]) -> str:
    ctx.values(position)
    return ctx.weights(ctx.inputs[position], order)


def conv(ctx: TfliteImporter) -> None:
    x, shape, options = ctx.inputs[0], ctx.shape(ctx.inputs[1]), ctx.options
    depthwise = ctx.file.operator_name(ctx.op) == "DEPTHWISE_CONV_2D"
    kernel, dilations = list(shape[1:3]), [options.dilationHFactor, options.dilationWFactor]
    result = ctx.node(
        "Conv",
        ctx.tensor(x, True),
        _kernel(ctx, 1, (3, 0, 1, 2) if depthwise else TO_NCHW),
        *_bias(ctx, 2),
        kernel_shape=kernel,
        strides=[options.strideH, options.strideW],
        dilations=dilations,
        pads=_pads(ctx, x, ctx.outputs[0], kernel, dilations),
        group=ctx.shape(x)[3] // (1 if depthwise else shape[3]),
    )
    ctx.define(result, True)


def transpose_conv(ctx: TfliteImporter) -> None:
    x, result, kernel = ctx.inputs[2], ctx.outputs[0], list(ctx.shape(ctx.inputs[1])[1:3])
    strides = [ctx.options.strideH, ctx.options.strideW]
    before = _pads(ctx, result, x, kernel, [1, 1])[:2]
    axes = zip(ctx.shape(x)[1:3], strides, kernel, ctx.shape(result)[1:3], before, strict=True)
    after = [(n - 1) * s + k - size - first for n, s, k, size, first in axes]
    value = ctx.node(
        "ConvTranspose",
        ctx.tensor(x, True),
        _kernel(ctx, 1, (3, 0, 1, 2)),
        *_bias(ctx, 3),
        kernel_shape=kernel,
        strides=strides,
        pads=before + [max(amount, 0) for amount in after],
        output_padding=[max(-amount, 0) for amount in after],
    )
    ctx.define(value, True)


def pool(ctx: TfliteImporter) -> None:
    x, options = ctx.inputs[0], ctx.options
    kernel = [options.filterHeight, options.filterWidth]
    result = ctx.node(
        "MaxPool" if ctx.file.operator_name(ctx.op) == "MAX_POOL_2D" else "AveragePool",
        ctx.tensor(x, True),
        kernel_shape=kernel,
        strides=[options.strideH, options.strideW],
        pads=_pads(ctx, x, ctx.outputs[0], kernel, [1, 1]),
    )
    ctx.define(result, True)


def resize(ctx: TfliteImporter) -> None:
    options, linear = ctx.options, ctx.file.operator_name(ctx.op) == "RESIZE_BILINEAR"
    corners = bool(options and options.alignCorners)
    centres = bool(options and options.halfPixelCenters)
    attrs = {
        "mode": "linear" if linear else "nearest",
        "coordinate_transformation_mode": (
            "align_corners" if corners else "half_pixel" if centres else "asymmetric"
        ),
        "nearest_mode": "round_prefer_ceil" if corners or centres else "floor",
    }
    x, shape = ctx.tensor(ctx.inputs[0], True), ctx.shape(ctx.outputs[0])
    sizes = list(zip(ctx.shape(ctx.inputs[0])[1:3], shape[1:3], strict=True))
    picks = [_nearest(old, new, corners, centres) for old, new in sizes]
    if linear or all(map(np.array_equal, picks, (_resized_ramp(*pair, attrs) for pair in sizes))):
        ctx.define(
            ctx.node("Resize", x, "", "", ctx.number(np.take(shape, TO_NCHW)), **attrs), True
        )
    else:
        # At some ratios, rounding in float32 makes the two runtimes pick different pixels.
        rows = ctx.node("Gather", x, ctx.number(picks[0]), axis=2)
        ctx.define(ctx.node("Gather", rows, ctx.number(picks[1]), axis=3), True)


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


def depth_and_space(ctx: TfliteImporter) -> None:
    op_type = ctx.file.operator_name(ctx.op).title().replace("_", "")
    ctx.define(
        ctx.node(op_type, ctx.tensor(ctx.inputs[0], True), blocksize=ctx.options.blockSize), True
    )


def fully_connected(ctx: TfliteImporter) -> None:
    if ctx.options and ctx.options.weightsFormat:
        raise ctx.refuse("shuffled weights")
    x, shape = ctx.tensor(ctx.inputs[0]), ctx.shape(ctx.outputs[0])
    width = ctx.shape(ctx.inputs[1])[1]
    if ctx.shape(ctx.inputs[0])[1:] != (width,):
        x = ctx.rearranged(x, "Reshape", ctx.number([-1, width]))
    result = ctx.node("Gemm", x, ctx.tensor(ctx.inputs[1]), *_bias(ctx, 2), transB=1)
    ctx.define(result, shape=None if len(shape) == 2 else shape)


def batch_matmul(ctx: TfliteImporter) -> None:
    operands = []
    for index, adjoint in zip(ctx.inputs, (ctx.options.adjX, ctx.options.adjY), strict=True):
        *batch, rows, columns = range(len(ctx.shape(index)))
        x = ctx.tensor(index)
        operands.append(
            ctx.rearranged(x, "Transpose", perm=[*batch, columns, rows]) if adjoint else x
        )
    ctx.define(ctx.node("MatMul", *operands))
