"""Each kind of operation, in ONNX nodes. Inputs and results are float32 steps (0 is real zero)."""

from collections.abc import Callable
from math import prod

import numpy as np

from pytest_npu.fixedpoint.emulator.convolution import (
    rescaled_sum,
    shifted_convolution,
    sum_bounds,
    window_attributes,
)
from pytest_npu.fixedpoint.emulator.interpolation import interpolate
from pytest_npu.fixedpoint.emulator.net import FLOAT32, Net, Value, exact_type
from pytest_npu.fixedpoint.emulator.rescaling import divide, division, rescale
from pytest_npu.fixedpoint.emulator.site import Site
from pytest_npu.fixedpoint.emulator.softmax import softmax, softmax_newton
from pytest_npu.fixedpoint.program import Op, Program
from pytest_npu.tensors import Array

_MOST_ENTRIES = 2**16


def lower(net: Net, program: Program, op: Op, inputs: list[Value]) -> Value:
    return LOWERINGS[op.kind](Site(net, program, op), *inputs)


def quantize(at: Site, x: Value) -> Value:
    steps = at.net.op("Div", x, at.program.encoding(at.op.outputs[0]).scale)
    net, steps = at.net, at.net.op("Clip", steps, *at.result)
    if not at.op.attrs.get("ties_away"):
        return net.op("Round", steps)
    # Adding a half could itself round up. Doubling is exact, and a cast cuts toward zero.
    twice, once = (net.cast(each, "int32") for each in (net.op("Add", steps, steps), steps))
    return net.cast(net.op("Sub", twice, once), FLOAT32)


def dequantize(at: Site, x: Value) -> Value:
    # Rounding a small negative value gives -0.0, which a float node could tell from the code 0.
    whole = at.net.cast(at.net.cast(x, "int32"), FLOAT32)
    return at.net.op("Mul", whole, at.program.encoding(at.op.inputs[0]).scale)


def conv(at: Site, x: Value) -> Value:
    net, op = at.net, at.op

    def convolve(x: Value, weights: Array) -> Value:
        return net.op("Conv", x, weights, group=op.attrs["groups"], **window_attributes(op))

    return shifted_convolution(net, op, x, at.span(), at.result) or rescaled_sum(
        net, op, convolve, op.arrays["weights"], x, at.span(), at.result
    )


def conv_transpose(at: Site, x: Value) -> Value:
    net, op = at.net, at.op
    groups, before, after = op.attrs["groups"], op.attrs["before"], op.attrs["after"]
    attributes = window_attributes(op) | {"pads": [0] * 2 * len(before)}
    grow = [0] * (len(before) + 4) + [max(-amount, 0) for amount in after]  # output_padding
    window = (before, np.add(before, at.shape[2:]), np.arange(2, len(at.shape)))

    def convolve(x: Value, weights: Array) -> Value:
        by_input = weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
        by_input = by_input.reshape(-1, *by_input.shape[2:])
        full = net.op("ConvTranspose", x, by_input, group=groups, **attributes)
        full = net.op("Pad", full, net.constant(grow)) if any(grow) else full
        return net.op("Slice", full, *map(net.constant, window))

    return rescaled_sum(net, op, convolve, op.arrays["weights"], x, at.span(), at.result)


def dense(at: Site, x: Value) -> Value:
    weights, bias = at.op.arrays["weights"], at.op.arrays["bias"]
    bound = int((sum_bounds(weights, at.span()) + abs(bias)).max())
    total = at.net.op("MatMul", at.net.cast(x, exact_type(bound)), weights.T)
    return at.finish(at.net.plus(total, bias), bound)


def _product(at: Site, op_type: str, a: Value, b: Value, terms: int) -> Value:
    bound = at.reach(0) * at.reach(1) * terms
    a, b = (at.net.cast(value, exact_type(bound)) for value in (a, b))
    return at.finish(at.net.op(op_type, a, b), bound)


def matmul(at: Site, a: Value, b: Value) -> Value:
    return _product(at, "MatMul", a, b, terms=at.input_shape[-1])


def mul(at: Site, a: Value, b: Value) -> Value:
    return _product(at, "Mul", a, b, terms=1)


def affine(at: Site, x: Value) -> Value:
    gain, bias = at.op.arrays["gain"], at.op.arrays["bias"]
    bound = at.reach() * int(abs(gain).max()) + int(abs(bias).max())
    scaled = at.net.op("Mul", at.net.cast(x, exact_type(bound)), gain)
    return at.finish(at.net.op("Add", scaled, bias), bound)


def add(at: Site, *terms: Value) -> Value:
    net, spans = at.net, [at.span(index) for index in range(len(terms))]
    sizes = [high - low + 1 for low, high in spans]
    if not at.op.attrs["headroom"] or len(terms) != 2 or prod(sizes) > _MOST_ENTRIES:
        return _aligned_sum(at, *terms)
    # Two stages of rounding take some thirty passes. onnxruntime folds them into a table instead.
    rows, columns = (np.arange(low, high + 1) for low, high in spans)
    every = _aligned_sum(at, net.constant(rows[:, None], FLOAT32), net.constant(columns, FLOAT32))
    index = net.op("Add", net.times(terms[0], len(columns)), terms[1])
    first = rows[0] * len(columns) + columns[0]
    return at.look_up(net.reshape(every, [-1]), net.plus(index, -first))


def _aligned_sum(at: Site, *terms: Value) -> Value:
    net = at.net
    aligners = [division(by, at.op.attrs["headroom"]) for by in at.op.rescales[1:]]
    bound = sum(
        (at.reach(index) * abs(int(by.multiplier)) >> int(by.shift)) + 1
        for index, by in enumerate(aligners)
    )
    first, *rest = (
        net.times(net.cast(divide(net, term, at.reach(index), by), exact_type(bound)), sign)
        for index, (term, by, sign) in enumerate(
            zip(terms, aligners, at.op.attrs["signs"], strict=True)
        )
    )
    for term in rest:
        first = net.op("Add", first, term)
    return at.finish(first, bound)


def requantize(at: Site, x: Value) -> Value:
    return at.finish(x, at.reach())


def prelu(at: Site, x: Value) -> Value:
    net = at.net
    low, high = at.result
    with_zero = min(low, 0), max(high, 0)
    # One of the two halves is zero for each element, and zero rescales to zero.
    halves = (net.op("Max", x, 0), net.op("Min", x, 0))
    upper, lower = (
        rescale(net, half, at.reach(), by, with_zero)
        for half, by in zip(halves, at.op.rescales, strict=True)
    )
    total = net.op("Add", upper, lower)
    return total if with_zero == at.result else net.op("Clip", total, low, high)


def table(at: Site, x: Value) -> Value:
    entries, first = np.clip(at.op.arrays["table"], *at.result), at.op.attrs["first"]
    if first > 0 or first + len(entries) <= 0:
        return at.look_up(at.net.constant(entries, FLOAT32), at.net.plus(x, -first))
    return at.look_up(at.net.constant(np.roll(entries, first), FLOAT32), x)


def max_pool(at: Site, x: Value) -> Value:
    attrs = at.op.attrs
    attributes = window_attributes(at.op)
    if max(attributes["pads"]) >= min(attrs["kernel"]):  # more than MaxPool itself accepts
        pads = at.net.constant([0, 0, *attrs["before"], 0, 0, *attrs["after"]])
        x = at.net.op("Pad", x, pads, at.span()[0])
        del attributes["pads"]
    pooled = at.net.op("MaxPool", x, **attributes)
    # A dilated window can lie wholly in the padding.
    return at.net.op("Max", pooled, at.span()[0]) if max(attrs["dilations"]) > 1 else pooled


def average_pool(at: Site, x: Value) -> Value:
    net, op, channels = at.net, at.op, at.shape[1]

    def convolve(x: Value, weights: Array) -> Value:
        return net.op("Conv", x, weights, group=channels, **window_attributes(op))

    ones = np.ones((channels, 1, *op.attrs["kernel"]), np.int64)
    return rescaled_sum(net, op, convolve, ones, x, at.span(), at.result)


def reduce_sum(at: Site, x: Value) -> Value:
    net, axes, bias = at.net, at.op.attrs["axes"], at.op.arrays["bias"]
    bound = at.reach() * prod(at.input_shape[axis] for axis in axes) + int(abs(bias).max())
    total = net.op("ReduceSum", net.cast(x, exact_type(bound)), net.constant(axes))
    return at.finish(net.plus(reshape(at, total), bias), bound)


def reduce_max(at: Site, x: Value) -> Value:
    return reshape(at, at.net.op("ReduceMax", x, axes=at.op.attrs["axes"]))


def reduce_min(at: Site, x: Value) -> Value:
    return reshape(at, at.net.op("ReduceMin", x, axes=at.op.attrs["axes"]))


def reshape(at: Site, x: Value) -> Value:
    return at.net.reshape(x, at.shape)


def transpose(at: Site, x: Value) -> Value:
    view = at.net.reshape(x, at.op.attrs["view"])
    return reshape(at, at.net.op("Transpose", view, perm=at.op.attrs["order"]))


def take(at: Site, x: Value) -> Value:
    net = at.net
    for axis, indices in reversed(at.op.arrays.items()):
        step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
        if step > 0 and (np.diff(indices) == step).all():
            limits = (indices[0], indices[-1] + 1, int(axis), step)
            x = net.op("Slice", x, *(net.constant([limit]) for limit in limits))
        else:
            x = net.op("Gather", x, net.constant(indices), axis=int(axis))
    return reshape(at, x)


def pad(at: Site, x: Value) -> Value:
    amounts = at.net.constant(np.transpose(at.op.attrs["amounts"]).ravel())
    return at.net.op("Pad", x, amounts, at.op.attrs["fill"])


def concat(at: Site, *parts: Value) -> Value:
    return at.net.op("Concat", *parts, axis=at.op.attrs["axis"])


LOWERINGS: dict[str, Callable[..., Value]] = {
    lowering.__name__: lowering
    for lowering in (
        quantize, dequantize, conv, conv_transpose, dense, matmul, affine, add, mul, requantize,
        prelu, table, softmax, softmax_newton, max_pool, average_pool, reduce_sum, reduce_max,
        reduce_min, interpolate, reshape, transpose, take, pad, concat,
    )
}  # fmt: skip
