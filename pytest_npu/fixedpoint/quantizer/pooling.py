"""Pools and reductions."""

from dataclasses import asdict, replace
from functools import reduce
from math import prod

import numpy as np

from pytest_npu.fixedpoint.program import Rescale
from pytest_npu.fixedpoint.quantizer.builder import ProgramBuilder
from pytest_npu.fixedpoint.quantizer.layers import Layer
from pytest_npu.fixedpoint.quantizer.numbers import clamped, max_abs, same_grid
from pytest_npu.models.geometry import Window, is_global_pool, reduced_axes, window
from pytest_npu.models.graph import Graph, attribute
from pytest_npu.tensors import Array

_SMALL_WINDOW = 9
_EXACT_DIVISION_SHIFT = 44  # enough for ceil(2**44 / n) to divide any sum of 8-bit codes by n


def _covering_window(graph: Graph, layer: Layer) -> Window:
    """The node's window, padded at the end to cover the outputs that ceil_mode adds."""
    node = layer.node
    geometry = window(graph, node)
    sizes, results = graph.shape(node.input[0])[2:], graph.shape(node.output[0])[2:]
    axes = zip(results, geometry.strides, geometry.extent, sizes, geometry.before, strict=True)
    return replace(
        geometry, after=tuple(max((n - 1) * s + e - size - b, 0) for n, s, e, size, b in axes)
    )


def max_pool(build: ProgramBuilder, layer: Layer) -> None:
    x = layer.node.input[0]
    geometry = _covering_window(build.graph, layer)
    build.finish(layer, "max_pool", [build.codes(x)], build.encoding(x), **asdict(geometry))


def extreme(build: ProgramBuilder, layer: Layer) -> None:
    x, axes = layer.node.input[0], reduced_axes(build.graph, layer.node)
    kind = "reduce_min" if layer.node.op_type == "ReduceMin" else "reduce_max"
    build.finish(layer, kind if axes else "reshape", [build.codes(x)], build.encoding(x), axes=axes)


def _divisors(graph: Graph, layer: Layer) -> Array:
    """The divisor at each output position of an AveragePool."""
    node = layer.node
    geometry = window(graph, node)
    with_padding = attribute(node, "count_include_pad", 0)
    per_axis = []
    for axis, positions in enumerate(graph.shape(node.output[0])[2:]):
        starts = np.arange(positions) * geometry.strides[axis] - geometry.before[axis]
        cells = starts[:, None] + np.arange(geometry.kernel[axis]) * geometry.dilations[axis]
        first, end = 0, graph.shape(node.input[0])[2 + axis]
        if with_padding:
            first, end = -geometry.before[axis], end + geometry.after[axis]
        per_axis.append(((cells >= first) & (cells < end)).sum(1))
    counts = np.maximum(reduce(np.multiply.outer, per_axis), 1)
    return np.asarray(counts.flat[0] if counts.min() == counts.max() else counts)


def _reciprocal_bits(build: ProgramBuilder, layer: Layer) -> int | None:
    """The precision of 1 / n, on chips that multiply a small window's sum by it."""
    facts, geometry = build.scheme.target.facts, window(build.graph, layer.node)
    is_strided = tuple(geometry.strides) == (2, 2) and tuple(geometry.kernel) in ((2, 2), (3, 3))
    if facts.strided_pool_reciprocal_bits and is_strided and build.bits(layer) == 8:
        return facts.strided_pool_reciprocal_bits
    return facts.pool_reciprocal_bits


def average_pool(build: ProgramBuilder, layer: Layer) -> None:
    graph, node = build.graph, layer.node
    x, source = build.codes(node.input[0]), build.encoding(node.input[0])
    counts, is_global = _divisors(graph, layer), is_global_pool(graph, node)
    encoding = build.output_encoding(layer, source.scale, headroom=is_global)
    unchanged, reciprocal_bits = clamped(source, layer.clamp), _reciprocal_bits(build, layer)
    kept = build.keeps(layer.output)
    may_keep_scale = same_grid(encoding, source) if kept else build.may_inherit(layer, source)
    # An average with padding in it can leave the input's range, toward zero.
    may_keep_scale &= kept or source.low <= source.zero_point <= source.high
    bias = np.zeros((), np.int64)
    if build.tflite_arithmetic and may_keep_scale:
        # TFLite averages the codes themselves, so the zero point decides where ties go.
        encoding, bias = encoding if kept else unchanged, counts * source.zero_point
        shift = np.asarray(_EXACT_DIVISION_SHIFT)
        rescale = Rescale(
            np.asarray(-(-(1 << shift) // counts)), shift, "half_away", -source.zero_point
        )
    elif reciprocal_bits and may_keep_scale and counts.max() <= _SMALL_WINDOW:
        encoding, shift = encoding if kept else unchanged, np.asarray(reciprocal_bits)
        rescale = Rescale(np.asarray((1 << shift) // counts), shift, build.scheme.rounding("pool"))
    else:
        bound = max_abs(source) * int(counts.max())
        rescale = build.rescale(source.scale / encoding.scale / counts, "pool", layer, bound)
    kind = "reduce_sum" if is_global else "average_pool"
    attrs = (
        {"axes": reduced_axes(graph, node)} if is_global else asdict(_covering_window(graph, layer))
    )
    build.finish(layer, kind, [x], encoding, arrays={"bias": bias}, rescales=[rescale], **attrs)


def reduce_sum(build: ProgramBuilder, layer: Layer) -> None:
    graph, node = build.graph, layer.node
    x, axes = build.codes(node.input[0]), reduced_axes(graph, node)
    unit = build.program.encoding(x).scale
    encoding = build.output_encoding(layer, unit, headroom=node.op_type != "ReduceSum")
    ratio = unit / encoding.scale
    count = prod(graph.shape(node.input[0])[axis] for axis in axes)
    bound = max_abs(build.program.encoding(x)) * count
    if node.op_type == "ReduceSum":
        rescale = build.rescale(ratio, "pool", layer, bound)
    elif build.tflite_arithmetic:
        # TFLite's MEAN divides the multiplier by the count, rounding down.
        rescale = build.rescale(ratio, "pool", layer, bound)
        extra = min(count.bit_length() - 1, 32, 62 - int(rescale.shift))
        multiplier = np.asarray((rescale.multiplier << extra) // count)
        rescale = replace(rescale, multiplier=multiplier, shift=np.asarray(rescale.shift + extra))
    else:
        rescale = build.rescale(ratio / count, "pool", layer, bound)
    kind = "reduce_sum" if axes else "requantize"
    arrays = {"bias": np.zeros(())}
    build.finish(layer, kind, [x], encoding, arrays=arrays, rescales=[rescale], axes=axes)
