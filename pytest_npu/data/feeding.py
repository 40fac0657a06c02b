"""Checks an array against a model's input. Nothing is reshaped or cast at a loss."""

import numpy as np

from pytest_npu.errors import InputError
from pytest_npu.tensors import Array, InputSpec, shape_text


def check_numbers(array: Array) -> None:
    if array.dtype.kind not in "fiub":
        raise InputError(f"holds {array.dtype} values, not numbers")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError("holds NaN" if np.isnan(array).any() else "holds an infinite value")


def as_input(array: Array, port: InputSpec) -> Array:
    """The array as the input takes it; as real values if the input is quantized."""
    check_numbers(array)
    batchless = port.shape[1:] if port.shape[:1] == (1,) else port.shape
    if array.shape not in (port.shape, batchless):
        image_like = array.ndim in (2, 3) and len(port.shape) == 4
        advice = "; if it is an image, add `preprocess`" if image_like else ""
        raise InputError(
            f"has shape {shape_text(array.shape)}, but input '{port.name}' takes "
            f"{shape_text(port.shape)}{advice}"
        )
    array = array.reshape(port.shape)
    if port.encoding is None:
        return _cast(array, port)
    if array.dtype == port.dtype:
        return port.encoding.decode(array)
    low, high = port.encoding.real_range
    if array.dtype.kind != "f" and not low <= array.min() <= array.max() <= high:
        raise InputError(
            f"holds {array.dtype} values from {array.min()} to {array.max()}, which are neither "
            f"the {port.dtype} codes of input '{port.name}' nor within its real range of "
            f"{low:.4g} to {high:.4g}; give floats or {port.dtype}"
        )
    # Clipping a tail is what quantization does. Clipping most of a sample is a wrong scale.
    if np.mean((array < low - (high - low)) | (array > high + (high - low))) > 0.5:
        raise InputError(
            f"holds values from {array.min():.4g} to {array.max():.4g}, most of them far outside "
            f"the {low:.4g} to {high:.4g} that the quantized input '{port.name}' can hold; "
            "check `preprocess` (scale, mean, std)"
        )
    return port.encoding.decode(port.encoding.encode(array))


def _cast(array: Array, port: InputSpec) -> Array:
    with np.errstate(all="ignore"):
        cast = array.astype(port.dtype, order="C")
    both_float = array.dtype.kind == cast.dtype.kind == "f"
    if not (np.isfinite(cast) if both_float else cast == array).all():
        raise InputError(
            f"holds {array.dtype} values that the {port.dtype} input '{port.name}' cannot hold"
        )
    return cast
