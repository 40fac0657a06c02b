"""ONNX's messages without the rest of its package, whose import would double each test's time."""

import importlib.util
from pathlib import Path

import numpy as np

_file = Path(importlib.util.find_spec("onnx").origin).with_name("onnx_ml_pb2.py")
_spec = importlib.util.spec_from_file_location("onnx_ml_pb2", _file)
messages = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(messages)

DTYPES = {1: "float32", 2: "uint8", 3: "int8", 6: "int32"}


def load(path):
    return messages.ModelProto.FromString(Path(path).read_bytes())


def opset(model):
    return next(entry.version for entry in model.opset_import if not entry.domain)


def node(operator, inputs, output):
    return messages.NodeProto(op_type=operator, input=inputs, output=[output])


def scalar(name, value):
    return messages.TensorProto(name=name, data_type=1, raw_data=np.float32(value).tobytes())
