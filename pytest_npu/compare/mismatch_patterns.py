"""Recognizes the marks that common faults leave on a layer's result."""

import numpy as np

from pytest_npu.errors import format_list
from pytest_npu.tensors import Array

_BY_CHANCE = 0.01  # a pattern that scattered differences would show more often is not told
_ENOUGH = 8  # values
_WIDEST_BORDER = 3


def pattern_of(expected: Array, found: Array, are_codes: bool) -> str | None:
    """The arrays differ, are finite and have one shape. Codes count from their zero point."""
    a, b = np.atleast_1d(expected), np.atleast_1d(found)
    if are_codes and (off := np.count_nonzero((a % 1 != 0) | (b % 1 != 0))):
        return f"{off} lie between two codes, so they were not computed in this encoding"
    wrong = a != b
    channel_axes = list(dict.fromkeys([min(1, a.ndim - 1), a.ndim - 1]))
    for axis in channel_axes:
        if swapped := _swapped_channels(a, b, axis):
            return swapped
    if where := _one_channel(wrong, channel_axes[0]) or _borders(wrong):
        return where
    if a.ndim > 2 and (where := _one_channel(wrong, a.ndim - 1)):
        return where
    # What was clipped on either side says nothing about the arithmetic.
    free = (a > a.min()) & (a < a.max()) & (b > b.min()) & (b < b.max())
    if not are_codes:
        return _float_pattern(a.ravel(), b.ravel())
    return _offset(a, b, free) or _gain(a[free], b[free]) or _rounding(a, b, free)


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


def _offset(a: Array, b: Array, free: Array) -> str | None:
    step = b - a
    if step.size > 1 and (step == step.flat[0]).all():
        return f"a constant offset of {step.flat[0]:+g} step(s)"
    if free.sum() < _ENOUGH or not (offset := step[free][0]) or (step[free] != offset).any():
        return None
    if (step * offset < 0).any() or (np.abs(step) > abs(offset)).any():
        return None
    return f"a constant offset of {offset:+g} step(s), except where values are clipped"


def _gain(a: Array, b: Array) -> str | None:
    step, sign = b - a, np.sign(a)
    if np.count_nonzero(step) < _ENOUGH or not a.any():
        return None
    slope = float(a @ step / (a @ a))
    rest = step - slope * a
    # Another rounding rule moves large and small values alike; a gain moves large ones more.
    alike = min(step.var() * step.size, np.sum((step - sign * (sign @ step) / (sign @ sign)) ** 2))
    if np.abs(rest).max() > 0.75 + abs(1 + slope) / 2 or rest @ rest > 0.9 * alike:
        return None
    return f"consistent with a constant gain of {1 + slope:.4g}"


def _rounding(a: Array, b: Array, free: Array) -> str | None:
    wrong = a != b
    step, before, after = (b - a)[wrong], a[wrong], b[wrong]
    if np.abs(step).max() != 1:
        return None
    rules = {
        "up": step > 0,
        "down": step < 0,
        "away from zero": np.abs(after) > np.abs(before),
        "toward zero": np.abs(after) < np.abs(before),
        "to an even code": after % 2 == 0,
        "to an odd code": after % 2 == 1,
    }
    way = next((name for name, holds in rules.items() if holds.all()), None)
    if way is None or step.size < 3:
        return None
    share = wrong[free].mean() if free.sum() >= _ENOUGH else wrong.mean()
    if share > 0.75:
        return None
    cause = "truncation on one side" if share > 0.33 else "a different rounding of ties only"
    return f"each is one step {way}, consistent with {cause}"


def _float_pattern(a: Array, b: Array) -> str | None:
    step = b - a
    noise = 1e-6 * max(np.abs(a).max(), np.abs(b).max())
    if np.abs(step).max() <= 10 * noise:
        return "consistent with float rounding"
    if a.size < _ENOUGH:
        return None
    if np.ptp(step) <= noise:
        return f"a constant offset of {step.mean():+.4g}"
    gain = float(a @ b / (a @ a)) if a.any() else 1.0
    return f"a constant gain of {gain:.4g}" if np.abs(b - gain * a).max() <= noise else None
