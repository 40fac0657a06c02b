"""From real ranges and ratios to integer encodings and multipliers."""

from dataclasses import replace
from math import isfinite

import numpy as np
from numpy.typing import ArrayLike

from pytest_npu.config.targets import Rounding
from pytest_npu.fixedpoint.program import Rescale
from pytest_npu.fixedpoint.scheme import Scheme
from pytest_npu.tensors import Array, Encoding

Range = tuple[float, float]
MAX_SHIFT = 62
ALMOST_ONE = 1 - 2**-20
_MAX_PRODUCT = 2**63 - 2**MAX_SHIFT // 2 - 2**32  # leaves room for what rounding adds


def round_away(values: ArrayLike) -> Array:
    return np.asarray(np.copysign(np.floor(np.abs(values) + 0.5), values), np.int64)


def next_power_of_two(values: ArrayLike) -> Array:
    """Rounds up to a power of two, but not for an excess as small as float32's rounding error."""
    return np.asarray(np.ldexp(1.0, np.frexp(np.asarray(values) * ALMOST_ONE)[1]))


def encoding_for(span: Range, bits: int, scheme: Scheme, unit: float | None = None) -> Encoding:
    """Covers a range. With `unit`, a symmetric scale is that unit times a power of two."""
    low, high = min(span[0], 0.0), max(span[1], 0.0)
    if high - low < 1e-20:
        high = 1.0  # a tensor that was zero throughout
    top = 2 ** (scheme.significant(bits) - 1)
    if not scheme.symmetric:
        scale = float(np.float32((high - low) / (2 * top - 1)))
        return Encoding(scale, -top - round(low / scale), -top, top - 1)
    is_unsigned = low == 0 and scheme.target.facts.unsigned_when_positive
    first, end = (0, 2 * top) if is_unsigned else (-top, top)
    peak = max(-low, high)
    if unit := unit or (1.0 if scheme.power_of_two else None):
        scale = unit * float(next_power_of_two(peak / end / unit))
    else:
        scale = peak / (end - 1)
    return Encoding(float(np.float32(scale)), 0, first, end - 1)


def clamped(encoding: Encoding, bounds: Range) -> Encoding:
    """Narrow an encoding's range to real bounds. This is how Relu and Clip are fused."""

    def code(bound: float) -> int:
        steps = float(np.clip(bound / encoding.scale, -(2.0**40), 2.0**40))
        nearest = int(round_away(np.float32(steps) if isfinite(bound) else steps))
        return min(max(nearest + encoding.zero_point, encoding.low), encoding.high)

    return replace(encoding, low=code(bounds[0]), high=code(bounds[1]))


def meets(encoding: Encoding, bounds: Range) -> bool:
    """Does the encoding's range overlap the bounds? If not, it cannot represent clamped values."""
    return bounds[0] <= encoding.real_range[1] and encoding.real_range[0] <= bounds[1]


def same_grid(a: Encoding, b: Encoding) -> bool:
    return (a.scale, a.zero_point) == (b.scale, b.zero_point)


def rescale_for(ratio: ArrayLike, bits: int, rounding: Rounding, *, up: bool = False) -> Rescale:
    """Approximate a ratio by a multiplier of `bits` bits (0: none) and a shift. `up` rounds up."""
    bits = max(bits, 1)
    fraction, exponent = np.frexp(np.asarray(ratio, np.float64))
    scaled = fraction * 2.0**bits
    multiplier = np.asarray(np.ceil(scaled), np.int64) if up else round_away(scaled)
    shift = bits - np.asarray(exponent, np.int64)
    overflowed = abs(multiplier) == 2**bits
    multiplier, shift = multiplier >> overflowed, shift - overflowed
    vanishes = (shift > MAX_SHIFT) | (multiplier == 0)
    # Beyond 2**20 every step but zero saturates, whatever the exact ratio.
    left_shift = np.clip(-shift, 0, max(21 - bits, 0))
    return Rescale(
        np.where(vanishes, 0, multiplier << left_shift),
        np.where(vanishes, 0, np.maximum(shift, 0)),
        rounding,
    )


def fitting_bits(bits: int, bound: int) -> int:
    """A multiplier's width, narrowed so that its product with `bound` stays within int64."""
    return min(bits, (_MAX_PRODUCT // max(bound, 1)).bit_length() - 1)


def max_abs(encoding: Encoding) -> int:
    """The largest magnitude of code - zero_point."""
    return max(abs(encoding.low - encoding.zero_point), abs(encoding.high - encoding.zero_point))


def same_width(encoding: Encoding, bits: int) -> bool:
    """Are both up to 8 bits, or both more? A fused clamp can lower an encoding's exact `bits`."""
    return (encoding.bits > 8) == (bits > 8)


def ratio_of(rescale: Rescale) -> Array:
    return np.asarray(rescale.multiplier * 0.5**rescale.shift)
