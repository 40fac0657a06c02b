"""Requantization, as one floor division: floor((x * multiplier + rounding_offset) / 2**shift)."""

from dataclasses import dataclass

import numpy as np

from pytest_npu.fixedpoint.emulator.net import FLOAT32, FLOAT64, INT64, Net, Value, exact_type
from pytest_npu.fixedpoint.program import Rescale
from pytest_npu.tensors import Array

Span = tuple[int, int]  # the lowest and the highest step
_ERROR = 2.0**-50  # of the largest term: three roundings in the graph, and three in our check
_MOST_STEPS = 256  # that are checked one by one


def max_abs(span: Span) -> int:
    return max(abs(span[0]), abs(span[1]))


@dataclass(frozen=True)
class Division:
    multiplier: Array
    shift: Array
    rounding_offset: Array
    less_if_negative: Array
    to_even: bool


def division(by: Rescale, headroom: int = 0) -> Division:
    """Write a rescale as a floor division, of an input first shifted left by `headroom`."""
    multiplier, shift = np.broadcast_arrays(by.multiplier << headroom, by.shift)
    half, none = (1 << shift) >> 1, np.zeros_like(shift)
    match by.rounding:
        case "floor":
            offset, less = none, none
        case "half_up":
            offset, less = half, none
        case "half_even":
            # The offset is half a unit, so the shift must be at least 1.
            multiplier, shift = multiplier << (shift == 0), np.maximum(shift, 1)
            return Division(multiplier, shift, 1 << (shift - 1), none, to_even=True)
        case "half_away":
            offset, less = half, np.minimum(shift, 1)
        case "double":
            offset, less = half + (shift > 31) * 2**30, (shift > 31) * 2**31
    # Cancelling a common power of two often makes a smaller type exact.
    bits = multiplier | offset | less | (1 << shift)
    common = np.frexp(bits & -bits)[1] - 1
    return Division(multiplier >> common, shift - common, offset >> common, less >> common, False)


def rescale(net: Net, x: Value, bound: int, by: Rescale, span: Span) -> Value:
    """Rescale a value of at most `bound`, saturate it to `span`, and return it as float32."""
    low, high = span[0] - by.offset, span[1] - by.offset
    result = divide(net, x, bound, division(by), (low, high))
    return net.plus(net.op("Clip", net.cast(result, FLOAT32), low, high), by.offset)


def divide(net: Net, x: Value, bound: int, by: Division, span: Span | None = None) -> Value:
    """Apply the division. A result outside `span` may be inexact, but stays outside it."""
    product = bound * int(abs(by.multiplier).max())
    offset, shift = int(by.rounding_offset.max()), int(by.shift.max())
    needed = product if span is None else min(product, (max_abs(span) + 2) << shift)
    dtype = exact_type(max(needed + offset, bound))
    if dtype == INT64:
        exact_type(product + offset)  # unlike floats, int64 wraps around beyond the span
    x = net.cast(x, dtype)

    # Where all negative results saturate, how they are rounded does not matter.
    negative = None
    if by.less_if_negative.any() and (span is None or span[0] < 0):
        signed = net.cast(x, FLOAT64) if dtype == INT64 else x
        negative = net.op("Clip", net.times(signed, np.sign(by.multiplier)), -1, 0)
        negative = net.cast(negative, dtype)

    unit = 1 if dtype == INT64 else 0.5**by.shift
    x = net.times(x, by.multiplier * unit)
    if by.to_even and dtype != INT64:
        return net.op("Round", x)
    if by.to_even:
        odd = net.op("Mod", net.floor_divide(x, 1 << by.shift), 2)
        x = net.op("Add", x, net.plus(odd, -1))
    if negative:
        x = net.op("Add", x, net.times(negative, by.less_if_negative * unit))
    x = net.plus(x, by.rounding_offset * unit)
    if not shift:
        return x
    return net.floor_divide(x, 1 << by.shift) if dtype == INT64 else net.op("Floor", x)


@dataclass(frozen=True)
class AffineRequantization:
    """Bias and rescaling in one pass: floor(sum * slope + intercept), for each channel.

    Slope and intercept are rounded to float64. That can change a result only where it is within
    the rounding error of an integer. `fit_affine` returns None if some sum could be that close.
    """

    slope: Array
    intercept: Array
    offset: int  # makes the results positive, so that a cast's truncation is a floor
    span: Span


def fit_affine(by: Division, bias: Array, bounds: Array, span: Span) -> AffineRequantization | None:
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


def apply_affine(net: Net, total: Value, affine: AffineRequantization) -> Value:
    """Requantize and saturate `total`, whose channels are on axis 1. Returns float32."""
    zeros, (low, high) = np.zeros_like(affine.slope), affine.span
    # With a mean of 0 and a variance of 1, this is the one kernel that multiplies and adds.
    terms = affine.slope, affine.intercept, zeros, zeros + 1
    line = net.op("BatchNormalization", net.cast(total, FLOAT64), *terms, epsilon=0.0)
    whole = net.cast(net.cast(line, "int32"), FLOAT32)
    return net.op("Clip", net.plus(whole, -affine.offset), low, high)
