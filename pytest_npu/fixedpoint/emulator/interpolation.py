"""Linear Resize: along each axis in turn, a sum of two neighbours with integer weights."""

from dataclasses import replace
from math import gcd

import numpy as np

from pytest_npu.fixedpoint.emulator.context import OpContext
from pytest_npu.fixedpoint.emulator.net import Net, Value, exact_type
from pytest_npu.fixedpoint.emulator.rescaling import rescale
from pytest_npu.tensors import Array

_LONGEST_FOR_MATMUL = 64  # beyond this, multiplying by all the zeros costs more than gathering


def interpolate(ctx: OpContext, x: Value) -> Value:
    net, unit, bias = ctx.net, ctx.op.attrs["unit"], int(ctx.op.arrays["bias"])
    bound, cancelled = ctx.max_abs(), 1
    for axis in reversed(ctx.op.attrs["axes"]):  # the innermost is the slowest, so it goes first
        left, right, share = ctx.op.arrays[str(axis)]
        # Move the weights' common factor into the multiplier. Then float32 is often enough.
        common = gcd(unit, bias, *share.tolist())
        bound, bias, cancelled = bound * unit // common, bias // common, cancelled * common
        sides = (left, (unit - share) // common), (right, share // common)
        x = _blend(net, net.cast(x, exact_type(bound)), ctx.input_shape, axis, sides)
    bound += abs(bias)
    by = replace(ctx.op.rescales[0], multiplier=ctx.op.rescales[0].multiplier * cancelled)
    return rescale(net, net.plus(net.cast(x, exact_type(bound)), bias), bound, by, ctx.result)


def _blend(
    net: Net, x: Value, shape: tuple[int, ...], axis: int, sides: tuple[tuple[Array, Array], ...]
) -> Value:
    """Interpolate along one axis. Each side is the indices to read, and their weights."""
    inner_axes = len(shape) - 1 - axis
    if inner_axes < 2 and shape[axis] <= _LONGEST_FOR_MATMUL:
        matrix = sum(np.eye(shape[axis])[cells] * shares[:, None] for cells, shares in sides)
        if inner_axes:
            return net.op("MatMul", net.constant(matrix, x.dtype), x)
        return net.op("MatMul", x, np.transpose(matrix))
    near, far = (
        net.times(
            net.op("Gather", x, net.constant(cells), axis=axis),
            shares.reshape(-1, *[1] * inner_axes),
        )
        for cells, shares in sides
    )
    return net.op("Add", near, far)
