"""Brings two versions of one tensor into the same shape and unit, so they can be compared."""

import numpy as np

from pytest_npu.tensors import Array, Encoding, Shape, Traced

# In LSB. Runtimes dequantize in float32, some by dividing and some by multiplying.
_SLACK, _RELATIVE_SLACK = 1e-3, 5e-7
_DECODING_NOISE = 1e-4  # as a share of the tensor's largest magnitude
_DECODING_LSB = 0.25  # at 16 bits, that share alone would be several LSB


def on_grid(values: Array, encoding: Encoding) -> Array:
    """Quantizes real values. One that lies between two levels keeps its fraction."""
    scaled = values.astype(np.float64) / encoding.scale
    nearest = np.rint(scaled)
    with np.errstate(invalid="ignore"):
        close = np.abs(scaled - nearest) <= _SLACK + _RELATIVE_SLACK * np.abs(nearest)
    return np.asarray(np.where(close, nearest, scaled) + encoding.zero_point)


def are_integers(values: Array) -> bool:
    return np.array_equal(values, np.rint(values))


def squeezed(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def shaped_like(array: Array, shape: Shape) -> Array:
    """Adds or drops axes of size 1. An array that needs more than that stays as it is."""
    return array.reshape(shape) if squeezed(array.shape) == squeezed(shape) else array


def comparable(expected: Traced, actual: Traced) -> tuple[Array, Array, bool]:
    """Both tensors in one unit, and whether that is the LSB. If not, they are real values."""
    if (integers := _integers(expected, actual)) and not decode_differently(expected, actual):
        return *integers, True
    if expected.codes is not None and expected.encoding:
        a, b = expected.codes, on_grid(actual.real, expected.encoding)
    elif actual.codes is not None and actual.encoding:
        a, b = on_grid(expected.real, actual.encoding), actual.codes
    else:
        return expected.real, shaped_like(actual.real, expected.real.shape), False
    return a, shaped_like(b, a.shape), True


def _integers(expected: Traced, actual: Traced) -> tuple[Array, Array] | None:
    a, b = expected.codes, actual.codes
    if a is None or b is None:
        return None
    if a.dtype != b.dtype and a.itemsize == b.itemsize:  # with no encoding, the sign is a guess
        if actual.encoding is None:
            b = b.view(a.dtype)
        elif expected.encoding is None:
            a = a.view(b.dtype)
    return a, shaped_like(b, a.shape)


def decode_differently(expected: Traced, actual: Traced) -> bool:
    """Whether an integer stands for different real values in the two tensors."""
    a, b = expected.encoding, actual.encoding
    if a and b and (a.zero_point != b.zero_point or abs(a.scale - b.scale) > 1e-5 * abs(a.scale)):
        return True
    integers = _integers(expected, actual)
    if not integers or expected.values is None or actual.values is None:
        return False
    if len({array.size for array in (*integers, expected.values, actual.values)}) > 1:
        return False
    equal = integers[0].ravel() == integers[1].ravel()
    errors = np.abs(expected.values.ravel()[equal] - actual.values.ravel()[equal])
    allowed = _DECODING_NOISE * np.abs(expected.values).max(initial=0)
    if scale := a.scale if a else _scale_of(integers[0], expected.values):
        allowed = min(allowed, _DECODING_LSB * abs(scale))
    return not (errors <= allowed).all()


def _scale_of(codes: Array, values: Array) -> float | None:
    """The real value of one LSB. None if the integers are all equal."""
    span = float(codes.max()) - float(codes.min()) if codes.size else 0
    return float(np.ptp(values)) / span if span else None


def fitted_encoding(codes: Array, values: Array) -> Encoding | None:
    """The encoding that turns these integers into these values, if any does. Both are flat."""
    low, high = codes.argmin(), codes.argmax()
    if low == high or not np.isfinite(values).all():
        return None
    scale = (float(values[high]) - float(values[low])) / (int(codes[high]) - int(codes[low]))
    if scale <= 0:
        return None
    zero_point = round(int(codes[low]) - float(values[low]) / scale)
    scaled = codes.astype(np.float64) - zero_point
    if np.abs(values.astype(np.float64) / scale - scaled).max() > 0.25:
        return None
    return Encoding.of_type(codes.dtype, float(scaled @ values / (scaled @ scaled)), zero_point)


def grid_step(values: Array) -> float | None:
    """The scale of which all these values are multiples, if they are dequantized integers."""
    levels = np.unique(values).astype(np.float64)
    if len(levels) < 6 or not np.isfinite(levels).all():
        return None
    gaps = np.diff(levels)
    scale = float(gaps.sum() / np.rint(gaps / gaps.min()).sum())
    scaled = levels / scale
    fits = np.abs(scaled).max() < 2**16 and np.abs(scaled - np.rint(scaled)).max() < 0.02
    return float(levels @ np.rint(scaled) / np.sum(np.rint(scaled) ** 2)) if fits else None
