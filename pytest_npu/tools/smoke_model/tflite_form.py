"""The specimen as a float TFLite model."""

from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from pytest_npu.tools.smoke_model.weights import CLASSES, WIDTH, weights


def _table(kind: Any, **fields: Any) -> Any:
    table = kind()
    vars(table).update(fields)
    return table


def tflite_model(size: int, seed: int) -> bytes:
    constants = weights(seed)
    constants["conv.w"] = constants["conv.w"].transpose(0, 2, 3, 1)
    shapes = {
        "image": (1, size, size, CLASSES),
        "c": (1, size, size, WIDTH),
        "e": (1, 1, 1, WIDTH),
        **dict.fromkeys(("scores", "contrast"), (1, CLASSES)),
    }
    codes, options = schema.BuiltinOperator, schema.BuiltinOptions
    step = {"strideW": 1, "strideH": 1}
    conv = _table(schema.Conv2DOptionsT, fusedActivationFunction=1, **step)
    pool = _table(schema.Pool2DOptionsT, padding=1, filterWidth=size, filterHeight=size, **step)
    dense = codes.FULLY_CONNECTED, options.FullyConnectedOptions, schema.FullyConnectedOptionsT()
    layers = [
        (codes.CONV_2D, options.Conv2DOptions, conv, ["image", "conv.w", "norm.bias"], "c"),
        (codes.AVERAGE_POOL_2D, options.Pool2DOptions, pool, ["c"], "e"),
        (*dense, ["e", "dense.w", "dense.b"], "scores"),
        (*dense, ["e", "contrast.w", "contrast.b"], "contrast"),
    ]
    names = list(dict.fromkeys(name for *_, inputs, output in layers for name in (*inputs, output)))
    shapes |= {name: value.shape for name, value in constants.items()}
    used = list(dict.fromkeys(code for code, *_ in layers))
    subgraph = _table(
        schema.SubGraphT,
        name="main",
        inputs=[0],
        outputs=[names.index("scores"), names.index("contrast")],
        tensors=[
            _table(schema.TensorT, name=name, shape=shapes[name], buffer=index + 1)
            for index, name in enumerate(names)
        ],
        operators=[
            _table(
                schema.OperatorT,
                opcodeIndex=used.index(code),
                builtinOptionsType=kind,
                builtinOptions=chosen,
                inputs=[names.index(name) for name in inputs],
                outputs=[names.index(output)],
            )
            for code, kind, chosen, inputs, output in layers
        ],
    )
    data = (list(constants[name].tobytes()) if name in constants else None for name in names)
    model = _table(
        schema.ModelT,
        version=3,
        subgraphs=[subgraph],
        buffers=[_table(schema.BufferT, data=each) for each in (None, *data)],
        operatorCodes=[
            _table(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code)
            for code in used
        ],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
