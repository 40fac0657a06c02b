"""The two integer softmaxes."""

import numpy as np

from pytest_npu.fixedpoint.emulator.net import FLOAT32, FLOAT64, INT64, Net, Value
from pytest_npu.fixedpoint.emulator.site import Site


def _exponentials(at: Site, x: Value) -> Value:
    peak = at.net.op("ReduceMax", x, axes=[at.op.attrs["axis"]])
    return at.look_up(at.net.constant(at.op.arrays["table"]), at.net.op("Sub", peak, x))


def _total(at: Site, terms: Value) -> Value:
    net = at.net
    total = net.op("ReduceSum", net.cast(terms, FLOAT64), net.constant([at.op.attrs["axis"]]))
    return net.cast(total, INT64)


def _nearest_quotient(at: Site, dividend: Value, divisor: Value) -> Value:
    """For operands that are not negative."""
    net = at.net
    quotient = net.op("Div", net.op("Add", dividend, net.op("Div", divisor, 2)), divisor)
    return net.op("Clip", net.cast(quotient, FLOAT32), *at.result)


def softmax(at: Site, x: Value) -> Value:
    powers = _exponentials(at, x)
    total = at.net.times(_total(at, powers), 2 ** at.op.attrs["shift"])
    return _nearest_quotient(at, at.net.times(powers, at.op.attrs["multiplier"]), total)


def _fraction_product(net: Net, a: Value, b: Value | int) -> Value:
    return net.floor_divide(net.plus(net.op("Mul", a, b), 2**30), 2**31)


def softmax_newton(at: Site, x: Value) -> Value:
    net = at.net
    powers = _exponentials(at, x)
    total = _total(at, net.op("Div", net.plus(powers, 2**11), 2**12))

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
    return _nearest_quotient(at, share, net.times(above, 8))
