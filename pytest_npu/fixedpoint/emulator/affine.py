"""Affine requantization: bias and rescaling in one pass, floor(sum * slope + intercept).

Each channel's slope and intercept are rounded to float64. That can change a result only where it
is within the rounding error of an integer. `fit` returns None if some sum could be that close.
"""

from dataclasses import dataclass

import numpy as np

from pytest_npu.fixedpoint.emulator.net import FLOAT32, FLOAT64, Net, Value
from pytest_npu.fixedpoint.emulator.rescaling import Division, Span
from pytest_npu.tensors import Array

_ERROR = 2.0**-50  # of the largest term: three roundings in the graph, and three in our check
_MOST_STEPS = 256  # that are checked one by one


@dataclass(frozen=True)
class AffineRequantization:
    slope: Array
    intercept: Array
    offset: int  # makes the results positive, so that a cast's truncation is a floor
    span: Span


def fit(by: Division, bias: Array, bounds: Array, span: Span) -> AffineRequantization | None:
    """Find slopes and intercepts for sums of at most `bounds`, which is given per channel."""
    if by.to_even or (by.less_if_negative.any() and span[0] < 0) or (by.multiplier < 0).any():
        return None
    parts = by.multiplier, by.shift, by.rounding_offset
    multiplier, shift, rounding = (np.broadcast_to(part.ravel(), bias.shape) for part in parts)
    unit, offset = 0.5**shift, max(-span[0], 0)
    # Adding half a unit changes no floor, and moves the results away from integers.
    slope, intercept = multiplier * unit, (bias * multiplier + rounding + 0.5) * unit + offset
    if (bounds * slope + abs(intercept)).max() >= 2**31 - 1:
        return None
    top = span[1] + offset
    error = _ERROR * (2 * abs(intercept) + top + offset + 1)
    if (doubtful := (error >= unit / 2)).any():
        if span[1] - span[0] > _MOST_STEPS:
            return None
        steps = np.arange(span[0] + offset + 1, top + 1)[:, None]
        rise, start, bound = slope[doubtful], intercept[doubtful], bounds[doubtful]
        nearest = np.rint((steps - start) / np.where(rise, rise, 1)).clip(-bound, bound)
        if (abs(nearest * rise + start - steps) <= error[doubtful]).any():
            return None
    return AffineRequantization(slope, intercept, offset, span)


def apply(net: Net, total: Value, affine: AffineRequantization) -> Value:
    """Requantize and saturate `total`, whose channels are on axis 1. Returns float32."""
    zeros, (low, high) = np.zeros_like(affine.slope), affine.span
    # With a mean of 0 and a variance of 1, this is the one kernel that multiplies and adds.
    terms = affine.slope, affine.intercept, zeros, zeros + 1
    line = net.op("BatchNormalization", net.cast(total, FLOAT64), *terms, epsilon=0.0)
    whole = net.cast(net.cast(line, "int32"), FLOAT32)
    return net.op("Clip", net.plus(whole, -affine.offset), low, high)
