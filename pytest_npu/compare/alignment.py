"""Puts two records of one tensor on a common footing, without changing what either says."""

import numpy as np

from pytest_npu.tensors import Array, Encoding, Shape, Traced

# In steps. Runtimes decode in float32, some by dividing and some by multiplying.
_SLACK, _RELATIVE_SLACK = 1e-3, 5e-7


def on_grid(values: Array, encoding: Encoding) -> Array:
    """Real values as codes. One that lies between two codes keeps its fraction."""
    steps = values.astype(np.float64) / encoding.scale
    nearest = np.rint(steps)
    with np.errstate(invalid="ignore"):
        close = np.abs(steps - nearest) <= _SLACK + _RELATIVE_SLACK * np.abs(nearest)
    return np.asarray(np.where(close, nearest, steps) + encoding.zero_point)


def squeezed(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def shaped_like(array: Array, shape: Shape) -> Array:
    """Adds or drops axes of size 1. An array that needs more than that stays as it is."""
    return array.reshape(shape) if squeezed(array.shape) == squeezed(shape) else array


def comparable(expected: Traced, found: Traced) -> tuple[Array, Array, bool]:
    """Both as codes if they can be, or else as real values; and whether they are codes."""
    a, b = expected.codes, found.codes
    if a is not None and b is not None and not _decode_differently(expected, found):
        if a.dtype != b.dtype and a.itemsize == b.itemsize:  # a bare dump's sign is a guess
            if found.encoding is None:
                b = b.view(a.dtype)
            elif expected.encoding is None:
                a = a.view(b.dtype)
    elif a is not None and expected.encoding:
        b = on_grid(found.real, expected.encoding)
    elif b is not None and found.encoding:
        a = on_grid(expected.real, found.encoding)
    else:
        return expected.real, shaped_like(found.real, expected.real.shape), False
    return a, shaped_like(b, a.shape), True


def _decode_differently(expected: Traced, found: Traced) -> bool:
    a, b = expected.encoding, found.encoding
    if a and b:
        return a.zero_point != b.zero_point or abs(a.scale - b.scale) > 1e-5 * abs(a.scale)
    if expected.values is None or found.values is None:
        return False
    assert expected.codes is not None and found.codes is not None
    return expected.codes.tobytes() == found.codes.tobytes()  # then the values have the last word


def fitted_encoding(codes: Array, values: Array) -> Encoding | None:
    """The one that turns these codes into these values, if there is one. Both are flat."""
    low, high = codes.argmin(), codes.argmax()
    if low == high or not np.isfinite(values).all():
        return None
    scale = (float(values[high]) - float(values[low])) / (int(codes[high]) - int(codes[low]))
    if scale <= 0:
        return None
    zero_point = round(int(codes[low]) - float(values[low]) / scale)
    steps = codes.astype(np.float64) - zero_point
    if np.abs(values.astype(np.float64) / scale - steps).max() > 0.25:
        return None
    return Encoding.of_type(codes.dtype, float(steps @ values / (steps @ steps)), zero_point)


def grid_step(values: Array) -> float | None:
    """The step of which all these values are multiples, as decoded codes are."""
    levels = np.unique(values).astype(np.float64)
    if len(levels) < 6 or not np.isfinite(levels).all():
        return None
    gaps = np.diff(levels)
    step = float(gaps.sum() / np.rint(gaps / gaps.min()).sum())
    steps = levels / step
    fits = np.abs(steps).max() < 2**16 and np.abs(steps - np.rint(steps)).max() < 0.02
    return float(levels @ np.rint(steps) / np.sum(np.rint(steps) ** 2)) if fits else None
