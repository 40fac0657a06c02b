"""Recognizes the patterns that common faults cause in a layer's output."""

import numpy as np

from pytest_npu.errors import format_list
from pytest_npu.tensors import Array

_BY_CHANCE = 0.01  # a pattern is not reported if random differences would show it more often
_ENOUGH = 8  # values
_WIDEST_BORDER = 3


def pattern_of(expected: Array, actual: Array, in_lsb: bool) -> str | None:
    """Describes how two finite arrays of one shape differ. Integers have no zero point here."""
    a, b = np.atleast_1d(expected), np.atleast_1d(actual)
    if in_lsb and (off := np.count_nonzero((a % 1 != 0) | (b % 1 != 0))):
        return f"{off} lie between two quantization levels, so they do not have this scale"
    wrong = a != b
    channel_axes = list(dict.fromkeys([min(1, a.ndim - 1), a.ndim - 1]))
    for axis in channel_axes:
        if swapped := _swapped_channels(a, b, axis):
            return swapped
    if where := _one_channel(wrong, channel_axes[0]) or _borders(wrong):
        return where
    if a.ndim > 2 and (where := _one_channel(wrong, a.ndim - 1)):
        return where
    # Values that were clipped on either side say nothing about the arithmetic.
    unclipped = (a > a.min()) & (a < a.max()) & (b > b.min()) & (b < b.max())
    if not in_lsb:
        return _float_pattern(a.ravel(), b.ravel())
    return (
        _offset(a, b, unclipped) or _gain(a[unclipped], b[unclipped]) or _rounding(a, b, unclipped)
    )


def _channels(array: Array, axis: int) -> Array:
    return np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)


def _axis_text(axis: int, rank: int) -> str:
    return "" if axis == min(1, rank - 1) else " of the last axis"


def _swapped_channels(a: Array, b: Array, axis: int) -> str | None:
    rows, others = _channels(a, axis) + 0.0, _channels(b, axis) + 0.0  # -0.0 has other bytes
    moved = np.flatnonzero((rows != others).any(axis=1))
    if sorted(rows[i].tobytes() for i in moved) != sorted(others[i].tobytes() for i in moved):
        return None
    doubt = "consistent with " if rows.shape[1] < _ENOUGH else ""
    return f"{doubt}swapped channels ({format_list(moved, 8)}{_axis_text(axis, a.ndim)})"


def _one_channel(wrong: Array, axis: int) -> str | None:
    rows = _channels(wrong, axis)
    hit = np.flatnonzero(rows.any(axis=1))
    if len(hit) > 1 or len(rows) == 1:
        return None
    if not rows[hit[0]].all() and float(len(rows)) ** (1 - int(wrong.sum())) > _BY_CHANCE:
        return None
    return f"one channel only ({hit[0]}{_axis_text(axis, wrong.ndim)})"


def _borders(wrong: Array) -> str | None:
    if wrong.ndim != 4:
        return None
    for others in ((0, 1), (0, 3)):  # NCHW, NHWC
        plane = wrong.sum(axis=others)
        for width in range(1, _WIDEST_BORDER + 1):
            inside = plane[width:-width, width:-width]
            border_share = 1 - inside.size / plane.size
            if not inside.any() and border_share ** np.count_nonzero(plane) < _BY_CHANCE:
                return f"borders only ({width} wide), consistent with a fault in padding"
        if wrong.shape[3] > wrong.shape[1] or wrong.shape[2] == wrong.shape[3]:
            break
    return None


def _offset(a: Array, b: Array, unclipped: Array) -> str | None:
    error = b - a
    if error.size > 1 and (error == error.flat[0]).all():
        return f"a constant offset of {error.flat[0]:+g} LSB"
    if (
        unclipped.sum() < _ENOUGH
        or not (offset := error[unclipped][0])
        or (error[unclipped] != offset).any()
    ):
        return None
    if (error * offset < 0).any() or (np.abs(error) > abs(offset)).any():
        return None
    return f"a constant offset of {offset:+g} LSB, except where values are clipped"


def _gain(a: Array, b: Array) -> str | None:
    error, sign = b - a, np.sign(a)
    if np.count_nonzero(error) < _ENOUGH or not a.any():
        return None
    slope = float(a @ error / (a @ a))
    rest = error - slope * a
    # Another rounding rule moves large and small values alike; a gain moves large ones more.
    alike = min(
        error.var() * error.size, np.sum((error - sign * (sign @ error) / (sign @ sign)) ** 2)
    )
    if np.abs(rest).max() > 0.75 + abs(1 + slope) / 2 or rest @ rest > 0.9 * alike:
        return None
    return f"consistent with a constant gain of {1 + slope:.4g}"


def _rounding(a: Array, b: Array, unclipped: Array) -> str | None:
    wrong = a != b
    error, before, after = (b - a)[wrong], a[wrong], b[wrong]
    if np.abs(error).max() != 1:
        return None
    rules = {
        "up": error > 0,
        "down": error < 0,
        "away from zero": np.abs(after) > np.abs(before),
        "toward zero": np.abs(after) < np.abs(before),
        "to an even integer": after % 2 == 0,
        "to an odd integer": after % 2 == 1,
    }
    way = next((name for name, holds in rules.items() if holds.all()), None)
    if way is None or error.size < 3:
        return None
    share = wrong[unclipped].mean() if unclipped.sum() >= _ENOUGH else wrong.mean()
    if share > 0.75:
        return None
    cause = "truncation on one side" if share > 0.33 else "a different rounding of ties only"
    return f"each is 1 LSB {way}, consistent with {cause}"


def _float_pattern(a: Array, b: Array) -> str | None:
    error = b - a
    noise = 1e-6 * max(np.abs(a).max(), np.abs(b).max())
    if np.abs(error).max() <= 10 * noise:
        return "consistent with float rounding"
    if a.size < _ENOUGH:
        return None
    if np.ptp(error) <= noise:
        return f"a constant offset of {error.mean():+.4g}"
    gain = float(a @ b / (a @ a)) if a.any() else 1.0
    return f"a constant gain of {gain:.4g}" if np.abs(b - gain * a).max() <= noise else None
