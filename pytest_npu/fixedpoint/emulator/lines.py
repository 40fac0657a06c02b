"""Bias and requantization in one pass: floor(sum * slope + intercept), a line for each channel.

The line is rounded to float64. That changes no result unless some sum brings it within the
rounding error of a whole number, and `fit` gives up where one could.
"""

from dataclasses import dataclass

import numpy as np

from pytest_npu.fixedpoint.emulator.net import FLOAT32, FLOAT64, Net, Value
from pytest_npu.fixedpoint.emulator.rescaling import Division, Span
from pytest_npu.tensors import Array

_ERROR = 2.0**-50  # of the largest term: three roundings in the graph, and three in our check
_MOST_STEPS = 256  # that are checked one by one


@dataclass(frozen=True)
class Lines:
    slope: Array
    intercept: Array
    lift: int  # keeps the results above zero, where a cast's truncation is a floor
    span: Span


def fit(by: Division, bias: Array, bounds: Array, span: Span) -> Lines | None:
    """For sums of at most `bounds`, which like `bias` has an entry for each channel."""
    if by.to_even or (by.less_if_negative.any() and span[0] < 0) or (by.multiplier < 0).any():
        return None
    multiplier, shift, nudge = (
        np.broadcast_to(each.ravel(), bias.shape) for each in (by.multiplier, by.shift, by.nudge)
    )
    unit, lift = 0.5**shift, max(-span[0], 0)
    # Half a unit more moves no floor, and takes the line away from the whole numbers.
    slope, intercept = multiplier * unit, (bias * multiplier + nudge + 0.5) * unit + lift
    if (bounds * slope + abs(intercept)).max() >= 2**31 - 1:
        return None
    top = span[1] + lift
    error = _ERROR * (2 * abs(intercept) + top + lift + 1)
    if (doubtful := (error >= unit / 2)).any():
        if span[1] - span[0] > _MOST_STEPS:
            return None
        steps = np.arange(span[0] + lift + 1, top + 1)[:, None]
        rise, start, bound = slope[doubtful], intercept[doubtful], bounds[doubtful]
        nearest = np.rint((steps - start) / np.where(rise, rise, 1)).clip(-bound, bound)
        if (abs(nearest * rise + start - steps) <= error[doubtful]).any():
            return None
    return Lines(slope, intercept, lift, span)


def follow(net: Net, total: Value, lines: Lines) -> Value:
    """`total` has its channels on axis 1. The result is saturated, in float32."""
    zeros, (low, high) = np.zeros_like(lines.slope), lines.span
    # With a mean of 0 and a variance of 1, this is the one kernel that multiplies and adds.
    terms = lines.slope, lines.intercept, zeros, zeros + 1
    line = net.op("BatchNormalization", net.cast(total, FLOAT64), *terms, epsilon=0.0)
    whole = net.cast(net.cast(line, "int32"), FLOAT32)
    return net.op("Clip", net.plus(whole, -lines.lift), low, high)
