"""QDQ and QOperator models, and the check that their trained parameters survive."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from pytest_npu.fixedpoint.emulator import Emulator
from pytest_npu.models.files import open_model
from tests.models.onnx_builder import floats, ints, model_of, opened, weights
from tests.models.stages import assert_same_outputs, converted, lost, noise, quantized, run

NETWORK = """
    a = Conv (x, w, bias) b = Relu (a)
    c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
    d = Conv <group = 6, pads = [1, 1, 1, 1]> (c, depthwise) e = LeakyRelu <alpha = 0.2> (d)
    f = Add (c, e) g = Sigmoid (d) h = Mul (f, g) i = Concat <axis = 1> (h, c)
    i2 = Pad (i, pads) j = AveragePool <kernel_shape = [2, 2]> (i2) k = GlobalAveragePool (j)
    l = Reshape (k, row) m = Gemm <transB = 1> (l, dense, bias) n = MatMul (m, last)
    y = Softmax (n)"""
CONSTANTS = {
    "pads": ints(0, 0, 1, 1, 0, 0, 1, 1),
    "w": weights(6, 4, 3, 3) / 4,
    "bias": weights(6),
    "depthwise": weights(6, 1, 3, 3) / 3,
    "row": ints(1, -1),
    "dense": weights(6, 12) / 2,
    "last": weights(6, 5),
}
STEP = {"scale": np.float32(0.05), "zero": np.int8(3)}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, source):
        self._samples = (noise(source, seed) for seed in range(4))

    def get_next(self):
        return next(self._samples, None)


def statically_quantized(model, folder, **settings):
    for value in model.graph.output:
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    samples, path = Samples(opened(model, folder)), folder / "quantized.onnx"
    quantization.quantize_static(folder / "model.onnx", path, samples, **settings)
    return open_model(path, {}, None)


def integer_outputs(result, sample):
    program, found = result.program, Emulator(result.program).run(sample)
    return {name: program.encoding(t).decode(found[t]) for name, t in program.outputs.items()}


def assert_kept_whole(source, tolerance):
    graph, result, sample = converted(source), quantized(source), noise(source)
    assert lost(source, graph) == []
    assert_same_outputs(source, graph, tolerance)
    assert (result.kept, result.cpu_nodes) == (True, {})
    for name, values in integer_outputs(result, sample).items():
        np.testing.assert_allclose(values, source.run(sample)[name], atol=tolerance)


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize(
    ("opset", "activations", "per_channel"),
    [(11, QuantType.QUInt8, False), (13, QuantType.QInt8, True), (21, QuantType.QUInt8, True)],
)
def test_trained_scales_reach_the_integer_program(form, opset, activations, per_channel, tmp_path):
    source = statically_quantized(
        model_of(NETWORK, opset, **CONSTANTS),
        tmp_path,
        quant_format=form,
        activation_type=activations,
        per_channel=per_channel,
    )
    assert_kept_whole(source, tolerance=0.02)


@pytest.mark.parametrize("opset", [13, 21])
def test_16_bit_activations(opset, tmp_path):
    model = model_of("a = Conv (x, w, bias) y = Relu (a)", opset, **CONSTANTS)
    source = statically_quantized(model, tmp_path, activation_type=QuantType.QInt16)
    graph = converted(source)
    assert lost(source, graph) == []
    assert_same_outputs(source, graph, tolerance=1e-3)


def test_an_old_integer_softmax_keeps_its_old_axes(tmp_path):
    model = model_of(
        "a = Conv (x, w) y = Softmax <axis = 1> (a)", 11, "float[1,4,4,4] x", **CONSTANTS
    )
    settings = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}
    assert_kept_whole(statically_quantized(model, tmp_path, **settings), tolerance=0.02)


def test_quantization_aware_training_as_pytorch_exports_it(tmp_path):
    """Float weights behind a QuantizeLinear, shared constants behind an Identity, idle Casts."""
    body = """s = Identity (scale) q = QuantizeLinear (x, scale, zero) c = Cast <to = 3> (q)
              d = DequantizeLinear (c, s, zero)
              wq = QuantizeLinear <axis = 0> (w, scales, zeros)
              wd = DequantizeLinear <axis = 0> (wq, scales, zeros)
              a = Conv (d, wd) b = Relu (a) bq = QuantizeLinear (b, s, zero)
              bc = Cast <to = 3> (bq) y = DequantizeLinear (bc, s, zero)"""
    per_channel = {"scales": weights(6, low=0.5) / 200, "zeros": np.zeros(6, np.int8)}
    source = opened(model_of(body, **CONSTANTS, **STEP, **per_channel), tmp_path)
    assert {"q", "c", "wq", "bq", "bc"} == source.parameters().keys()
    assert_kept_whole(source, tolerance=0.051)


def test_integer_inputs_and_outputs_travel_as_real_values(tmp_path):
    """tf2onnx leaves a Transpose on the integers at either end."""
    body = """t = Transpose <perm = [0, 3, 1, 2]> (x) d = DequantizeLinear (t, scale, zero)
              a = Relu (d) q = QuantizeLinear (a, scale, zero)
              y = Transpose <perm = [0, 2, 3, 1]> (q)"""
    source = opened(model_of(body, inputs="int8[1,6,8,4] x", **STEP), tmp_path)
    assert source.inputs[0].encoding.zero_point == 3
    sample = noise(source)
    np.testing.assert_array_equal(source.run(sample)["y"], np.maximum(sample["x"], 0))
    assert_kept_whole(source, tolerance=1e-6)


def test_an_output_with_a_scale_for_each_channel_stays_as_codes(tmp_path):
    body = "y = QuantizeLinear <axis = 1> (x, scales, zeros)"
    model = model_of(body, scales=floats(0.1, 0.2, 0.3, 0.4), zeros=np.zeros(4, np.int8))
    source = opened(model, tmp_path)
    assert_same_outputs(source, converted(source))


@pytest.mark.parametrize("cut", ["q", "pooled", "flat"])
def test_a_cut_at_an_integer_tensor_gives_real_values(cut, tmp_path):
    body = """q = QuantizeLinear (x, scale, zero) pooled = MaxPool <kernel_shape = [1, 1]> (q)
              flat = Flatten (pooled) y = DequantizeLinear (flat, scale, zero)"""
    source = opened(model_of(body, **STEP), tmp_path, outputs=[cut])
    sample = noise(source)
    for outputs in (source.run(sample), run(converted(source), sample)):
        np.testing.assert_allclose(
            outputs[cut].ravel(), sample["x"].clip(-6.55, 6.2).ravel(), atol=0.026
        )


@pytest.fixture
def two_layers(tmp_path):
    """Its names hold '::', as PyTorch's do."""
    body = """q = QuantizeLinear (x, scale, zero) d = DequantizeLinear (q, scale, zero)
              v = DequantizeLinear <axis = 0> ("onnx::Conv_1", scales, zeros) a = Conv (d, v)
              w = DequantizeLinear <axis = 0> ("onnx::Conv_2", scales, zeros) y = Conv (a, w)"""
    codes = {f"onnx::Conv_{n}": (weights(4, 4, 2, 2) * 50 * n).astype(np.int8) for n in (1, 2)}
    per_channel = {"scales": floats(0.1, 0.2, 0.3, 0.4), "zeros": np.zeros(4, np.int8)}
    source = opened(model_of(body, **codes, **per_channel, **STEP), tmp_path)
    graph = converted(source)
    assert lost(source, graph) == []
    return source, graph


@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        ("onnx::Conv_2", ["onnx::Conv_2"]),
        ("scales", ["onnx::Conv_1", "onnx::Conv_2"]),
        ("scale", ["q"]),
        ("zero", ["q"]),
    ],
)
def test_the_smallest_change_to_a_parameter_is_found(two_layers, constant, expected):
    source, graph = two_layers
    values = graph.constants[constant] = graph.constants[constant].copy()
    last = values.flat[-1]
    values.flat[-1] = np.nextafter(last, np.float32(9)) if values.dtype.kind == "f" else last + 1
    assert lost(source, graph) == expected


def test_swapped_weights_are_found(two_layers):
    source, graph = two_layers
    names = ["onnx::Conv_1", "onnx::Conv_2"]
    graph.constants |= dict(zip(names, map(graph.constants.get, names[::-1]), strict=True))
    assert lost(source, graph) == names


def test_transposed_weights_are_found(two_layers):
    source, graph = two_layers
    graph.constants["onnx::Conv_1"] = graph.constants["onnx::Conv_1"].swapaxes(2, 3)
    assert lost(source, graph) == ["onnx::Conv_1"]


def test_scales_along_the_wrong_axis_are_found(two_layers):
    source, graph = two_layers
    next(node for node in graph.nodes if node.name == "w").attribute[0].i = 1
    assert lost(source, graph) == ["onnx::Conv_2"]


def test_a_dropped_quantizer_is_found(two_layers):
    source, graph = two_layers
    graph.nodes = [node for node in graph.nodes if node.name not in ("q", "d")]
    assert lost(source, graph) == ["q"]
