"""Integer rounding rules, in NumPy. The emulator has its own."""

from collections.abc import Callable

import numpy as np

from pytest_npu.config.targets import Rounding
from pytest_npu.fixedpoint.program import Rescale
from pytest_npu.tensors import Array

Shift = Array | int


def floor(value: Array, shift: Shift) -> Array:
    return value >> shift


def half_up(value: Array, shift: Shift) -> Array:
    return np.asarray((value + ((1 << shift) >> 1)) >> shift)


def half_away(value: Array, shift: Shift) -> Array:
    return np.asarray(np.sign(value) * half_up(abs(value), shift))


def half_even(value: Array, shift: Shift) -> Array:
    below = value >> shift
    twice_rest, unit = 2 * (value - (below << shift)), 1 << shift
    return np.asarray(below + ((twice_rest > unit) | ((twice_rest == unit) & (below % 2 == 1))))


def double(value: Array, shift: Shift) -> Array:
    """TFLite's two steps: 31 bits with ties upward, then the rest with ties away from zero."""
    first = np.minimum(shift, 31)
    return half_away(half_up(value, first), shift - first)


RULES: dict[Rounding, Callable[[Array, Shift], Array]] = {
    "floor": floor,
    "half_up": half_up,
    "half_away": half_away,
    "half_even": half_even,
    "double": double,
}


def rescaled(value: Array, by: Rescale) -> Array:
    rounded = RULES[by.rounding](value * by.multiplier, by.shift)
    return rounded + by.offset if by.offset else rounded


def q31_product(a: Array, b: Array | int) -> Array:
    return half_up(a * b, 31)
