"""Reads a float16 model as float32, which holds all its weights exactly."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from pytest_npu.models.graph import subgraphs

_TYPE_ATTRIBUTES = ("to", "dtype")


def widen(graph: onnx.GraphProto) -> None:
    for value in (*graph.input, *graph.value_info, *graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    attributes = [entry for node in graph.node for entry in node.attribute]
    for entry in attributes:
        if entry.name in _TYPE_ATTRIBUTES and entry.i == TensorProto.FLOAT16:
            entry.i = TensorProto.FLOAT
    for tensor in (*graph.initializer, *(entry.t for entry in attributes)):
        if tensor.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for node in graph.node:
        for body in subgraphs(node):
            widen(body)
