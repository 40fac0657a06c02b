"""Softmax: a table of exponentials of the distance from the largest input, and a division."""

import numpy as np

from pytest_npu.fixedpoint.quantizer.builder import ProgramBuilder
from pytest_npu.fixedpoint.quantizer.layers import Layer
from pytest_npu.fixedpoint.quantizer.numbers import clamped, encoding_for, rescale_for, round_away
from pytest_npu.fixedpoint.rounding import half_away, q31_product
from pytest_npu.models.graph import attribute
from pytest_npu.tensors import Array, Encoding

_TABLE_BITS = 22
_SHIFT = 8
_TFLITE_OUTPUT = Encoding(1 / 256, -128, -128, 127)


def softmax(build: ProgramBuilder, layer: Layer) -> None:
    x = build.codes(layer.node.input[0])
    source = build.program.encoding(x)
    distances = np.arange(source.high - source.low + 1)
    axis = attribute(layer.node, "axis", -1)
    encoding = build.output_encoding(layer)
    tflite = build.tflite_arithmetic
    if tflite and not build.keeps(layer.output):
        encoding = clamped(_TFLITE_OUTPUT, layer.clamp)
    if tflite and encoding.scale == _TFLITE_OUTPUT.scale and source.scale > 2**-26:
        arrays = {"table": _tflite_exponentials(distances, source.scale)}
        build.finish(layer, "softmax_newton", [x], encoding, arrays=arrays, axis=axis)
        return
    scheme, one = build.scheme, 2**_TABLE_BITS
    if scheme.target.facts.narrow_softmax:
        one = 2**16 - 1 if source.bits > 8 else 2**8 - 1
    if scheme.scales_from_accumulator and not build.keeps(layer.output):
        encoding = clamped(encoding_for((0, 1), build.bits(layer), scheme, 1.0), layer.clamp)
    build.finish(
        layer,
        "softmax",
        [x],
        encoding,
        arrays={"table": round_away(np.exp(-distances * source.scale) * one)},
        axis=axis,
        multiplier=min(round(2**_SHIFT / encoding.scale), 2**40),
        shift=_SHIFT,
    )


def _tflite_exponentials(distances: Array, scale: float) -> Array:
    """exp(-distance * scale) in Q0.31, by TFLite's fixed-point series, bit-exact."""
    by = rescale_for(min(scale * 2**26, 2**31 - 1), 31, "double")
    exponent = 31 - int(by.shift)
    counted = distances <= (31 << 26) >> exponent
    argument = q31_product(-np.where(counted, distances, 0) << exponent, by.multiplier)  # Q5.26

    # A Taylor series around -1/8 covers the last quarter; whole quarters are table factors.
    quarter = argument % 2**24 - 2**24
    t = 32 * quarter + 2**28
    square = q31_product(t, t)
    cube, fourth = q31_product(square, t), q31_product(square, square)
    tail = half_away(q31_product(half_away(fourth, 2) + cube, round(2**31 / 3)) + square, 1)
    base = round(2**31 * np.exp(-1 / 8))
    result = base + q31_product(t + tail, base)
    for power in range(-2, 5):
        applies = (quarter - argument) >> (26 + power) & 1
        result = np.where(
            applies, q31_product(result, round(2**31 * np.exp(-(2.0**power)))), result
        )
    return np.where(counted, np.where(argument == 0, 2**31 - 1, result), 0)
