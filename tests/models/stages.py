"""The builtin toolchain's stages in this process, which is much faster than a pytest run."""

import numpy as np
import onnx

from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.fixedpoint.quantizer import quantize
from pytest_npu.fixedpoint.scheme import Scheme
from pytest_npu.models.folding import fold
from pytest_npu.models.graph import Graph
from pytest_npu.models.parameters import lost_parameters, read_parameters
from pytest_npu.models.runtime import OrtSession


def converted(source):
    graph = source.graph()
    fold(graph)
    model = graph.to_model()
    if graph.types.keys() >= set(graph.outputs):  # the checker wants a shape for each
        onnx.checker.check_model(model)
    return Graph.from_model(model)


def quantized(source, target="tflm", samples=None):
    (profile,) = Catalogue().match(target)
    calibration = samples and (lambda: iter(samples))
    return quantize(converted(source), Scheme.of(profile, Quantization()), calibration)


def run(graph, sample):
    return OrtSession(graph.to_model(), settings={"session.disable_quant_qdq": "1"}).run(sample)


def lost(source, graph):
    assert source.parameters(), "the model is not quantized"
    return lost_parameters(source.parameters(), read_parameters(graph))


def noise(source, seed=0):
    """One sample. A quantized input gets codes from all over its range."""
    rng, sample = np.random.default_rng(seed), {}
    for port in source.inputs:
        if encoding := port.encoding:
            codes = rng.integers(encoding.low, encoding.high + 1, port.shape)
            sample[port.name] = encoding.decode(codes)
        elif np.dtype(port.dtype).kind == "f":
            sample[port.name] = rng.normal(0, 2, port.shape).astype(port.dtype)
        else:
            sample[port.name] = rng.integers(0, 3, port.shape).astype(port.dtype)
    return sample


def assert_same_outputs(source, graph, tolerance=1e-4):
    sample = noise(source)
    expected, found = source.run(sample), run(graph, sample)
    assert list(found) == list(expected) == source.outputs
    for name, values in expected.items():
        assert np.isfinite(values).all()
        assert values.any(), f"'{name}' is all zeros, which proves nothing"
        assert (found[name].dtype, found[name].shape) == (values.dtype, values.shape)
        np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=tolerance)
