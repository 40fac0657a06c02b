"""Arithmetic, activations and reductions. They work in whichever layout their inputs are in."""

from collections.abc import Callable

import numpy as np
from onnx import helper

from pytest_npu.models.tflite.importer import TO_NCHW, TO_NHWC, Importer

Import = Callable[[Importer], None]


def _operands(at: Importer) -> tuple[list[str], bool]:
    all_rank_4 = all(len(at.shape(i)) == 4 for i in at.inputs if at.is_variable(i))
    first = at.is_channels_first(*at.inputs) and all_rank_4 and len(at.shape(at.outputs[0])) == 4
    return [at.tensor(index, first) for index in at.inputs], first


def formula(compute: Callable[..., str]) -> Import:
    """An operator that is a function of the importer and of its inputs' names."""

    def add(at: Importer) -> None:
        operands, channels_first = _operands(at)
        at.define(compute(at, *operands), channels_first)

    return add


def plain(op_type: str) -> Import:
    return formula(lambda at, *operands: at.node(op_type, *operands))


def clip(low: float, high: float) -> Import:
    return formula(lambda at, x: at.node("Clip", x, real(at, low), real(at, high)))


def real(at: Importer, value: float) -> str:
    return at.number(value, np.float32)


def hard_swish(at: Importer, x: str) -> str:
    return at.node("Mul", x, at.node("HardSigmoid", x, alpha=1 / 6, beta=0.5))


def squared_difference(at: Importer, a: str, b: str) -> str:
    difference = at.node("Sub", a, b)
    return at.node("Mul", difference, difference)


def gelu(at: Importer, x: str) -> str:
    if at.options and at.options.approximate:
        cubic = at.node("Mul", at.node("Pow", x, real(at, 3)), real(at, 0.044715))
        bent = at.node(
            "Tanh", at.node("Mul", at.node("Add", x, cubic), real(at, (2 / np.pi) ** 0.5))
        )
    else:
        bent = at.node("Erf", at.node("Mul", x, real(at, 0.5**0.5)))
    return at.node("Mul", at.node("Mul", x, at.node("Add", bent, real(at, 1))), real(at, 0.5))


def cast(at: Importer, x: str) -> str:
    return at.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(at.file.dtype(at.outputs[0])))


def softmax(at: Importer) -> None:
    x = at.tensor(at.inputs[0])
    if at.options.beta != 1:
        x = at.node("Mul", x, real(at, at.options.beta))
        x = at.with_codes_of(at.inputs[0], x, at.options.beta)
    at.define(at.node("Softmax", x, axis=-1))


def along_last_axis(op_type: str) -> Import:
    return lambda at: at.define(at.node(op_type, at.tensor(at.inputs[0]), axis=-1))


def l2_normalization(at: Importer) -> None:
    x = at.tensor(at.inputs[0])
    length = at.node("Max", at.node("ReduceL2", x, axes=[-1]), real(at, 1e-6))
    at.define(at.node("Div", x, length))


def reduction(op_type: str) -> Import:
    def add(at: Importer) -> None:
        index, result = at.inputs[0], at.shape(at.outputs[0])
        rank = len(at.shape(index))
        axes = sorted({int(axis) % rank for axis in at.values(1).ravel()})
        if not axes:  # ONNX would take that to mean all of them
            at.define(at.tensor(index))
            return
        kept = len(result) == rank
        # Dropping the reduced axes afterwards must leave the others in their order.
        first = at.is_channels_first(index) and (kept or 3 in axes or {1, 2} <= {*axes})
        x, over = at.tensor(index, first), sorted(TO_NHWC[axis] for axis in axes) if first else axes
        if op_type == "ReduceMean" and first and over == [2, 3]:
            value = at.node("GlobalAveragePool", x)
        elif op_type == "ReduceSum":
            value = at.node(op_type, x, at.number(over))
        else:
            value = at.node(op_type, x, axes=over)
        at.define(value, first and kept, shape=None if kept else result)

    return add


def index_of(op_type: str) -> Import:
    def add(at: Importer) -> None:
        index = at.inputs[0]
        axis = int(at.values(1).item()) % len(at.shape(index))
        first = at.is_channels_first(index) and axis == TO_NCHW[1]
        found = at.node(op_type, at.tensor(index, first), axis=1 if first else axis, keepdims=0)
        at.define(found if at.file.dtype(at.outputs[0]) == np.int64 else cast(at, found))

    return add
