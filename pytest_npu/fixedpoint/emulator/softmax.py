"""The two integer softmaxes."""

import numpy as np

from pytest_npu.fixedpoint.emulator.context import OpContext
from pytest_npu.fixedpoint.emulator.net import FLOAT32, FLOAT64, INT64, Net, Value


def _exponentials(ctx: OpContext, x: Value) -> Value:
    peak = ctx.net.op("ReduceMax", x, axes=[ctx.op.attrs["axis"]])
    return ctx.look_up(ctx.net.constant(ctx.op.arrays["table"]), ctx.net.op("Sub", peak, x))


def _total(ctx: OpContext, terms: Value) -> Value:
    net = ctx.net
    total = net.op("ReduceSum", net.cast(terms, FLOAT64), net.constant([ctx.op.attrs["axis"]]))
    return net.cast(total, INT64)


def _nearest_quotient(ctx: OpContext, dividend: Value, divisor: Value) -> Value:
    """Divide non-negative values, round to nearest, and saturate."""
    net = ctx.net
    quotient = net.op("Div", net.op("Add", dividend, net.op("Div", divisor, 2)), divisor)
    return net.op("Clip", net.cast(quotient, FLOAT32), *ctx.result)


def softmax(ctx: OpContext, x: Value) -> Value:
    powers = _exponentials(ctx, x)
    total = ctx.net.times(_total(ctx, powers), 2 ** ctx.op.attrs["shift"])
    return _nearest_quotient(ctx, ctx.net.times(powers, ctx.op.attrs["multiplier"]), total)


def _fraction_product(net: Net, a: Value, b: Value | int) -> Value:
    return net.floor_divide(net.plus(net.op("Mul", a, b), 2**30), 2**31)


def softmax_newton(ctx: OpContext, x: Value) -> Value:
    net = ctx.net
    powers = _exponentials(ctx, x)
    total = _total(ctx, net.op("Div", net.plus(powers, 2**11), 2**12))

    # The power of two just above the total is one more than the sum of all powers up to it.
    ladder = 2.0 ** np.arange(48)
    column = net.op("Unsqueeze", net.cast(total, FLOAT64), net.constant([-1]))
    reached = net.op("Clip", net.op("Sub", column, ladder - 1), 0, 1)
    below = net.op("ReduceSum", net.times(reached, ladder), net.constant([-1]), keepdims=0)
    above = net.plus(net.cast(below, INT64), 1)

    mantissa = net.op("Div", net.times(total, 2**31), above)
    inverse = net.plus(_fraction_product(net, mantissa, -1010580540), 1515870810)
    for _ in range(3):
        error = net.op("Sub", net.constant(2**29), _fraction_product(net, mantissa, inverse))
        inverse = net.op("Add", inverse, net.times(_fraction_product(net, inverse, error), 4))
    capped = net.op("Min", net.cast(net.times(inverse, 2), FLOAT64), 2**31 - 1)
    share = _fraction_product(net, powers, net.cast(capped, INT64))
    return _nearest_quotient(ctx, share, net.times(above, 8))
