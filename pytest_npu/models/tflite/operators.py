"""The table of supported TFLite operators, and the import of a whole model."""

from collections.abc import Callable
from typing import Any

from pytest_npu.errors import InputError, format_list
from pytest_npu.models.graph import Graph
from pytest_npu.models.runtime import refusal
from pytest_npu.models.shape_inference import infer_and_fold
from pytest_npu.models.tflite import movement, pointwise, spatial
from pytest_npu.models.tflite.flatbuffer import TfliteFile, inputs_of, outputs_of
from pytest_npu.models.tflite.importer import TfliteImporter
from pytest_npu.models.tflite.pointwise import Import, formula, plain
from pytest_npu.tensors import Array

_SAME_NAME = (
    "ADD", "SUB", "MUL", "DIV", "POW", "RELU", "TANH", "ELU", "EXP", "LOG", "SQRT", "ABS", "NEG",
    "FLOOR", "CEIL", "ROUND", "SIN", "COS", "SIGN", "GREATER", "LESS", "EQUAL",
)  # fmt: skip
OPERATORS: dict[str, Import] = {
    **{name: plain(name.title()) for name in _SAME_NAME},
    "GREATER_EQUAL": plain("GreaterOrEqual"),
    "LESS_EQUAL": plain("LessOrEqual"),
    "NOT_EQUAL": formula(lambda ctx, a, b: ctx.node("Not", ctx.node("Equal", a, b))),
    **{f"LOGICAL_{name}": plain(name.title()) for name in ("AND", "OR", "NOT")},
    "ADD_N": plain("Sum"),
    "MAXIMUM": plain("Max"),
    "MINIMUM": plain("Min"),
    "LOGISTIC": plain("Sigmoid"),
    "PRELU": plain("PRelu"),
    "SELECT_V2": plain("Where"),
    "RELU6": pointwise.clip(0, 6),
    "RELU_0_TO_1": pointwise.clip(0, 1),
    "RELU_N1_TO_1": pointwise.clip(-1, 1),
    "LEAKY_RELU": formula(lambda ctx, x: ctx.node("LeakyRelu", x, alpha=ctx.options.alpha)),
    "RSQRT": formula(lambda ctx, x: ctx.node("Reciprocal", ctx.node("Sqrt", x))),
    "SQUARE": formula(lambda ctx, x: ctx.node("Mul", x, x)),
    "SQUARED_DIFFERENCE": formula(pointwise.squared_difference),
    "HARD_SWISH": formula(pointwise.hard_swish),
    "GELU": formula(pointwise.gelu),
    "CAST": formula(pointwise.cast),
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE"), formula(lambda ctx, x: x)),
    "SOFTMAX": pointwise.softmax,
    "LOG_SOFTMAX": pointwise.along_last_axis("LogSoftmax"),
    "L2_NORMALIZATION": pointwise.l2_normalization,
    "MEAN": pointwise.reduction("ReduceMean"),
    "SUM": pointwise.reduction("ReduceSum"),
    "REDUCE_MAX": pointwise.reduction("ReduceMax"),
    "REDUCE_MIN": pointwise.reduction("ReduceMin"),
    "REDUCE_PROD": pointwise.reduction("ReduceProd"),
    "ARG_MAX": pointwise.index_of("ArgMax"),
    "ARG_MIN": pointwise.index_of("ArgMin"),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), spatial.conv),
    "TRANSPOSE_CONV": spatial.transpose_conv,
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D"), spatial.pool),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), spatial.resize),
    **dict.fromkeys(("DEPTH_TO_SPACE", "SPACE_TO_DEPTH"), spatial.depth_and_space),
    "FULLY_CONNECTED": spatial.fully_connected,
    "BATCH_MATMUL": spatial.batch_matmul,
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), movement.reshape),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), movement.pad),
    **dict.fromkeys(("SPLIT", "SPLIT_V", "UNPACK"), movement.split),
    "TRANSPOSE": movement.transpose,
    "CONCATENATION": movement.concatenation,
    "PACK": movement.pack,
    "SLICE": movement.slice_,
    "STRIDED_SLICE": movement.strided_slice,
    "REVERSE_V2": movement.reverse,
    "GATHER": movement.gather,
    "TILE": movement.tile,
    "BROADCAST_TO": movement.broadcast_to,
    "SPACE_TO_BATCH_ND": movement.space_to_batch,
    "BATCH_TO_SPACE_ND": movement.batch_to_space,
}


def variable_operators(file: TfliteFile) -> list[Any]:
    """The operators whose results depend on the data. LiteRT has computed the others."""
    variable = {*file.inputs, *(i for i in file.used if file.tensors[i].isVariable)}
    operators = []
    for op in file.operators:
        name = file.operator_name(op)
        stateful = "VARIABLE" in name or name.startswith(("VAR_", "CALL_ONCE", "RANDOM"))
        if stateful or (variable.intersection(inputs_of(op)) and name not in ("SHAPE", "RANK")):
            variable.update(outputs_of(op))
            operators.append(op)
    return operators


def check_supported(file: TfliteFile) -> None:
    unknown = [op for op in variable_operators(file) if file.operator_name(op) not in OPERATORS]
    if not unknown:
        return
    before = [
        file.names[index]
        for index in inputs_of(unknown[0])
        if index >= 0 and file.constant(index) is None
        if index not in file.inputs and not file.tensors[index].isVariable
    ]
    advice = f"; cut before it with `model.outputs: [{', '.join(before)}]`" if before else ""
    names = format_list(dict.fromkeys(map(file.operator_name, unknown)))
    raise InputError(f"uses the operator {names}, which is not supported{advice}")


def import_graph(file: TfliteFile, observed: Callable[[int], Array]) -> Graph:
    importer = TfliteImporter(file, observed)
    for op in variable_operators(file):
        importer.begin(op)
        try:
            OPERATORS[file.operator_name(op)](importer)
        except (AttributeError, LookupError, TypeError, ValueError, ZeroDivisionError) as error:
            raise importer.refuse(f"options or operands of an unknown form ({error})") from None
    graph = importer.graph
    graph.outputs = [importer.tensor(index) for index in file.outputs]
    if graph.outputs != [file.names[index] for index in file.outputs]:
        raise InputError("has an output that no operator computes from its inputs")
    graph.prune()
    try:
        infer_and_fold(graph)
    except Exception as error:  # onnxruntime's exceptions have no common base
        raise InputError(f"cannot be expressed in ONNX: {refusal(error)}") from None
    return graph
