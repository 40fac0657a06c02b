"""Arithmetic, activations and reductions. They work in whichever layout their inputs are in."""

from collections.abc import Callable

import numpy as np
from onnx import helper

from pytest_npu.models.tflite.importer import TO_NCHW, TO_NHWC, TfliteImporter

Import = Callable[[TfliteImporter], None]


def _operands(ctx: TfliteImporter) -> tuple[list[str], bool]:
    all_rank_4 = all(len(ctx.shape(i)) == 4 for i in ctx.inputs if ctx.is_variable(i))
    first = (
        ctx.is_channels_first(*ctx.inputs) and all_rank_4 and len(ctx.shape(ctx.outputs[0])) == 4
    )
    return [ctx.tensor(index, first) for index in ctx.inputs], first


def formula(compute: Callable[..., str]) -> Import:
    """Import an operator by `compute`, which takes the importer and the names of the inputs."""

    def add(ctx: TfliteImporter) -> None:
        operands, channels_first = _operands(ctx)
        ctx.define(compute(ctx, *operands), channels_first)

    return add


def plain(op_type: str) -> Import:
    return formula(lambda ctx, *operands: ctx.node(op_type, *operands))


def clip(low: float, high: float) -> Import:
    return formula(lambda ctx, x: ctx.node("Clip", x, real(ctx, low), real(ctx, high)))


def real(ctx: TfliteImporter, value: float) -> str:
    return ctx.number(value, np.float32)


def hard_swish(ctx: TfliteImporter, x: str) -> str:
    return ctx.node("Mul", x, ctx.node("HardSigmoid", x, alpha=1 / 6, beta=0.5))


def squared_difference(ctx: TfliteImporter, a: str, b: str) -> str:
    difference = ctx.node("Sub", a, b)
    return ctx.node("Mul", difference, difference)


def gelu(ctx: TfliteImporter, x: str) -> str:
    if ctx.options and ctx.options.approximate:
        cubic = ctx.node("Mul", ctx.node("Pow", x, real(ctx, 3)), real(ctx, 0.044715))
        curve = ctx.node(
            "Tanh", ctx.node("Mul", ctx.node("Add", x, cubic), real(ctx, (2 / np.pi) ** 0.5))
        )
    else:
        curve = ctx.node("Erf", ctx.node("Mul", x, real(ctx, 0.5**0.5)))
    return ctx.node("Mul", ctx.node("Mul", x, ctx.node("Add", curve, real(ctx, 1))), real(ctx, 0.5))


def cast(ctx: TfliteImporter, x: str) -> str:
    return ctx.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(ctx.file.dtype(ctx.outputs[0])))


def softmax(ctx: TfliteImporter) -> None:
    x = ctx.tensor(ctx.inputs[0])
    if ctx.options.beta != 1:
        x = ctx.node("Mul", x, real(ctx, ctx.options.beta))
        x = ctx.with_codes_of(ctx.inputs[0], x, ctx.options.beta)
    ctx.define(ctx.node("Softmax", x, axis=-1))


def along_last_axis(op_type: str) -> Import:
    return lambda ctx: ctx.define(ctx.node(op_type, ctx.tensor(ctx.inputs[0]), axis=-1))


def l2_normalization(ctx: TfliteImporter) -> None:
    x = ctx.tensor(ctx.inputs[0])
    length = ctx.node("Max", ctx.node("ReduceL2", x, axes=[-1]), real(ctx, 1e-6))
    ctx.define(ctx.node("Div", x, length))


def reduction(op_type: str) -> Import:
    def add(ctx: TfliteImporter) -> None:
        index, result = ctx.inputs[0], ctx.shape(ctx.outputs[0])
        rank = len(ctx.shape(index))
        axes = sorted({int(axis) % rank for axis in ctx.values(1).ravel()})
        if not axes:  # in ONNX, no axes means all axes
            ctx.define(ctx.tensor(index))
            return
        kept = len(result) == rank
        # Dropping the reduced axes afterwards must leave the others in their order.
        first = ctx.is_channels_first(index) and (kept or 3 in axes or {1, 2} <= {*axes})
        x, over = (
            ctx.tensor(index, first),
            sorted(TO_NHWC[axis] for axis in axes) if first else axes,
        )
        if op_type == "ReduceMean" and first and over == [2, 3]:
            value = ctx.node("GlobalAveragePool", x)
        elif op_type == "ReduceSum":
            value = ctx.node(op_type, x, ctx.number(over))
        else:
            value = ctx.node(op_type, x, axes=over)
        ctx.define(value, first and kept, shape=None if kept else result)

    return add


def index_of(op_type: str) -> Import:
    def add(ctx: TfliteImporter) -> None:
        index = ctx.inputs[0]
        axis = int(ctx.values(1).item()) % len(ctx.shape(index))
        first = ctx.is_channels_first(index) and axis == TO_NCHW[1]
        indices = ctx.node(op_type, ctx.tensor(index, first), axis=1 if first else axis, keepdims=0)
        ctx.define(indices if ctx.file.dtype(ctx.outputs[0]) == np.int64 else cast(ctx, indices))

    return add
