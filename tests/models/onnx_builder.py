"""Writes small ONNX files from the text syntax."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from pytest_npu.models.files import open_model
from pytest_npu.models.runtime import OrtSession
from tests.models.stages import converted, noise, run


def weights(*shape, low=-1.0):
    return np.random.default_rng(shape).uniform(low, 1, shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def model_of(body, opset=13, inputs="float[1,4,6,8] x", outputs="y", **constants):
    """A node is named by writing [name] before it. Outputs are declared without a type."""
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}]> g ({inputs}) => ({outputs}) {{ {body} }}'
    )
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def opened(model, folder, input_shapes=None, outputs=None):
    path = folder / "model.onnx"
    onnx.save(model, path)
    return open_model(path, input_shapes or {}, outputs)


def faithfully_converted(model, folder, input_shapes=None):
    """The converted graph, once it and the source both equal the untouched file in onnxruntime."""
    source = opened(model, folder, input_shapes)
    graph, sample = converted(source), noise(source)
    expected = OrtSession(model, optimize=False).run(sample)
    for found in (source.run(sample), run(graph, sample)):
        assert list(found) == list(expected)
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-5, strict=True)
    return graph


def operators(graph):
    return [node.op_type for node in graph.nodes]
