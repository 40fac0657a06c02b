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


def shaped_like(array: Array, shape: Shape) -> Array:
    """Adds or drops axes of size 1. An array that needs more than that stays as it is."""
    fits = [size for size in array.shape if size != 1] == [size for size in shape if size != 1]
    return array.reshape(shape) if fits else array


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
