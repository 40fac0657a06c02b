"""Edits a .tflite file into the form that the quantizer, TFLite Micro and Vela all accept."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from pytest_npu.models.graph import unused_name
from pytest_npu.models.tflite.flatbuffer import TfliteFile, inputs_of, outputs_of
from pytest_npu.models.tflite.writer import append_reshape, drop_unused, pack, set_constant
from pytest_npu.tensors import Array, InputSpec, Shape

SIGNATURE = "serving_default"


def standalone(file: TfliteFile, inputs: Sequence[InputSpec]) -> bytes:
    """The cut model, with fixed shapes, unique names, and nothing that it does not use."""
    model = _unpacked(file)
    graph = model.subgraphs[0]
    # Some shapes are known only after a run.
    for index, values in every_tensor(file, [np.zeros(port.shape, port.dtype) for port in inputs]):
        graph.tensors[index].shape = list(values.shape)
    for tensor, name in zip(graph.tensors, file.names, strict=True):
        tensor.name, tensor.shapeSignature = name, None
    # Where an older file leaves this at 0, the quantizer reports success and writes int8 biases.
    for code in model.operatorCodes:
        code.builtinCode = max(code.builtinCode, code.deprecatedBuiltinCode)
    for op in file.operators:
        if file.operator_name(op) == "PADV2":  # the quantizer takes its value only as a scalar
            graph.tensors[inputs_of(op)[2]].shape = []
    graph.outputs = file.outputs
    return _packed(model)


def every_tensor(file: TfliteFile, inputs: Sequence[Array]) -> Iterator[tuple[int, Array]]:
    """Runs the model once, and gives each input and result with its index, the last first."""
    probe = Interpreter(
        model_content=file.packed(),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    for values, index in zip(inputs, file.inputs, strict=True):
        probe.resize_tensor_input(index, values.shape)
    probe.allocate_tensors()
    for values, index in zip(inputs, file.inputs, strict=True):
        probe.set_tensor(index, np.asarray(values, file.dtype(index)))
    probe.invoke()
    for index in reversed([*file.inputs, *(i for op in file.operators for i in outputs_of(op))]):
        yield index, probe.get_tensor(index)


def renamed(file: TfliteFile, names: Mapping[int, str]) -> bytes:
    """The model with these names for some tensors. No other tensor keeps one of the names."""
    model, taken = _unpacked(file), set(names.values())
    for index, tensor in enumerate(model.subgraphs[0].tensors):
        tensor.name = names.get(index) or unused_name(file.names[index], taken)
    return _packed(model)


def with_output_shapes(file: TfliteFile, shapes: Sequence[Shape]) -> bytes:
    """The model with its outputs reshaped. A RESHAPE that an output ends with is replaced."""
    model = _unpacked(file)
    graph = model.subgraphs[0]
    producers = {index: op for op in file.operators for index in outputs_of(op)}
    graph.outputs = []
    for index, shape in zip(file.outputs, shapes, strict=True):
        operand = index
        if file.operator_name(producers[index]) == "RESHAPE":
            operand = inputs_of(producers[index])[0]
        if file.shape(operand) == shape and operand in producers and operand not in graph.outputs:
            graph.outputs.append(operand)
        else:
            graph.outputs.append(append_reshape(model, operand, shape))
    needed = TfliteFile(pack(model), None)
    return _packed(_unpacked(needed))


def with_float_weights(file: TfliteFile) -> bytes:
    """The model with its integer or float16 weights in float32, which the quantizer needs."""
    model = _unpacked(file)
    graph = model.subgraphs[0]
    stored = {result: i for result, i in file.dequantized().items() if file.constant(i) is not None}
    graph.operators = [op for op in graph.operators if stored.keys().isdisjoint(outputs_of(op))]
    for index in {index for op in graph.operators for index in inputs_of(op) if index >= 0}:
        origin = stored.get(index, index)
        values, parameters = file.constant(origin), file.quantization(origin)
        if values is None or not (parameters or index in stored):
            continue
        if parameters:
            scale, zero_point, axis = parameters
            shape = [-1 if dim == axis else 1 for dim in range(values.ndim)]
            values = (values - zero_point.reshape(shape)) * scale.reshape(shape)
        set_constant(model, graph.tensors[index], values.astype(np.float32))
        graph.tensors[index].quantization = None
    return _packed(model)


def _unpacked(file: TfliteFile) -> Any:
    return schema.ModelT.InitFromPackedBuf(file.packed(), 0)


def _packed(model: Any) -> bytes:
    graph = model.subgraphs[0]
    model.subgraphs = [graph]
    model.metadata = model.metadataBuffer = None  # a memory plan among them would be stale
    drop_unused(model)

    def tensor_maps(indices: Sequence[int]) -> list[Any]:
        return [schema.TensorMapT(graph.tensors[index].name, index) for index in indices]

    # The quantizer feeds a model through its signature, which older files lack.
    inputs, outputs = tensor_maps(graph.inputs), tensor_maps(graph.outputs)
    model.signatureDefs = [schema.SignatureDefT(inputs, outputs, SIGNATURE)]
    return pack(model)
