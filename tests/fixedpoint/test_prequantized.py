"""Models that come with trained scales."""

import numpy as np
import pytest

from pytest_npu.errors import InputError
from pytest_npu.tensors import Encoding
from tests.fixedpoint.networks import Network, any_chip, real_outputs, run_both, shipped, sqnr_db

WEIGHTS = np.random.default_rng(0).integers(-127, 128, (3, 4, 3, 3)).astype(np.int8)
BIAS = np.int32([700, -90, 0])


def trained(net, x, scale, zero_point, name=None):
    zero_point = np.int8(zero_point)
    codes = net.node("QuantizeLinear", x, scale, zero_point)
    return net.node("DequantizeLinear", codes, scale, zero_point, name=name)


def trained_conv(net, x, weight_zero_point=0):
    scales, zero_points = np.float32([0.002, 0.003, 0.001]), np.full(3, weight_zero_point, np.int8)
    weights = net.node("DequantizeLinear", WEIGHTS, scales, zero_points, axis=0)
    bias = net.node("DequantizeLinear", BIAS, scales * np.float32(0.03), axis=0)
    return net.node("Conv", x, weights, bias, name="conv")


def model(zero_point=-128, weight_zero_point=0):
    """At -128, the result's range does the work of a Relu that the quantizer has dropped."""
    net = Network()
    x = trained(net, net.input(1, 4, 8, 8), 0.03, 5 if zero_point else 0)
    return net.finish(trained(net, trained_conv(net, x, weight_zero_point), 0.02, zero_point, "y"))


@pytest.mark.parametrize("target", ["tflm", "am68a"])
def test_trained_integers_are_kept_without_calibration(target):
    net = model()
    quantized = net.quantize(shipped(target), None)
    assert (quantized.kept, quantized.findings, quantized.npu_nodes) == (True, [], ["conv"])
    program = quantized.program
    _, conv = program.ops
    assert program.encoding(conv.inputs[0]) == Encoding(float(np.float32(0.03)), 5, -128, 127)
    assert program.encoding("y") == Encoding(float(np.float32(0.02)), -128, -128, 127)
    np.testing.assert_array_equal(conv.arrays["weights"], WEIGHTS)
    np.testing.assert_array_equal(conv.arrays["bias"].ravel(), BIAS)
    (sample,) = net.samples(1)
    found = real_outputs(program, *run_both(program, [sample]))
    assert abs(found["y"] - net.in_float(sample)["y"]).max() < 1.01 * 0.02


def test_calibration_does_not_disturb_kept_scales():
    net = model()
    options = {"percentile": 50, "bias_correction": True}
    without, given = (
        net.quantize(shipped("am68a"), samples, **options).program
        for samples in (None, net.samples())
    )
    assert given.tensors == without.tensors
    np.testing.assert_array_equal(given.ops[1].arrays["bias"].ravel(), BIAS)


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(
    ("target", "source", "options", "reason"),
    [
        ("kl630", {}, {}, "kl630 has no zero points"),
        ("kl630", {"zero_point": 0}, {}, "kl630 requantizes by a shift"),
        ("am68a", {"weight_zero_point": 9}, {}, "no zero points for weights, and 'conv' needs"),
        ("am68a", {}, {"symmetric": True}, "asks for symmetric scales"),
        ("am68a", {}, {"activation_bits": 16}, "asks for 16-bit activations"),
        ("am68a", {}, {"weight_bits": 16}, "asks for 16-bit weights"),
        ("am68a", {}, {"per_channel": False}, "'conv' have a scale for each channel"),
        ("am68a", {}, {"layers": {"conv": 16}}, "sets bit widths in `layers`"),
    ],
)
def test_what_cannot_be_kept_is_requantized_and_says_why(
    target, source, options, reason, calibrated
):
    net = model(**source)
    samples = net.samples()
    quantized = net.quantize(shipped(target), samples if calibrated else None, **options)
    (finding,) = quantized.findings
    assert (quantized.kept, finding.code, quantized.cpu_nodes) == (False, "requantized", {})
    assert reason in finding.message
    assert sqnr_db(net, quantized.program, samples) > 25
    asked = model(**source).quantize(shipped(target), samples, prequantized="keep", **options)
    assert [finding.code for finding in asked.findings] == ["requantized", "option-unused"]
    assert reason in asked.findings[1].message


def test_requantize_takes_new_ranges_from_the_data():
    net = model()
    samples = [{"x": sample["x"] / 4} for sample in net.samples()]
    quantized = net.quantize(shipped("am68a"), samples, prequantized="requantize")
    assert (quantized.kept, quantized.findings[0].code) == (False, "requantized")
    assert quantized.program.encoding("y").scale < 0.01
    with pytest.raises(InputError, match="needs data"):
        net.quantize(shipped("am68a"), None, prequantized="requantize")


def test_keep_is_refused_for_a_float_model():
    net = Network()
    net.finish(net.node("Relu", net.input(2)))
    with pytest.raises(InputError, match="no trained scales"):
        net.quantize(any_chip(), net.samples(), prequantized="keep")


def test_weights_alone_are_not_enough_to_keep():
    net = Network()
    net.finish(trained_conv(net, net.input(1, 4, 8, 8)))
    (finding,) = net.quantize(any_chip(), net.samples()).findings
    assert "only its weights are quantized" in finding.message


def test_what_the_source_leaves_in_float_becomes_integer_only_with_calibration():
    net = model()
    net.finish(net.node("Sigmoid", "y", name="gate"))
    without, given = (net.quantize(any_chip(), samples) for samples in (None, net.samples()))
    assert "there is no `calibration`" in without.cpu_nodes["gate"]
    assert (given.kept, given.cpu_nodes) == (True, {})


BETWEEN_QUANTIZERS = {
    "add": lambda net, x, y: net.node("Add", x, y),
    "mul": lambda net, x, y: net.node("Mul", x, y),
    "matmul": lambda net, x, y: net.node("MatMul", x, y),
    "concat": lambda net, x, y: net.node("Concat", x, y, axis=1),
    "sub_constant": lambda net, x, y: net.node(
        "Sub", net.node("DequantizeLinear", np.int8([9, -70, 0, 127]), 0.01, np.int8(4)), x
    ),
    "max_pool": lambda net, x, y: net.node("MaxPool", x, kernel_shape=[2, 2]),
    "average_pool": lambda net, x, y: net.node("AveragePool", x, kernel_shape=[2, 2]),
    "mean": lambda net, x, y: net.node("ReduceMean", x, [2, 3]),
    "pad": lambda net, x, y: net.node("Pad", x, [0, 0, 1, 1] * 2),
    "resize": lambda net, x, y: net.node("Resize", x, "", [1.0, 1, 2, 2], mode="linear"),
    "relu": lambda net, x, y: net.node("Relu", x),
    "leaky_relu": lambda net, x, y: net.node("LeakyRelu", x, alpha=0.2),
    "tanh": lambda net, x, y: net.node("Tanh", x),
    "softmax": lambda net, x, y: net.node("Softmax", x),
    "requantize": lambda net, x, y: x,
}


@pytest.mark.parametrize("scale", [0.03, 0.017])
@pytest.mark.parametrize("operator", BETWEEN_QUANTIZERS)
def test_each_operator_keeps_its_trained_result_to_one_step(operator, scale):
    net = Network()
    x, y = (trained(net, net.input(1, 2, 4, 4), *each) for each in ((0.03, 5), (0.02, -20)))
    net.finish(trained(net, BETWEEN_QUANTIZERS[operator](net, x, y), scale, 5, "result"))
    quantized = net.quantize(shipped("tflm"), None)
    assert (quantized.kept, quantized.cpu_nodes) == (True, {})
    encoding = quantized.program.encoding(quantized.program.outputs["result"])
    assert (encoding.scale, encoding.zero_point) == (np.float32(scale), 5)
    (sample,) = net.samples(1)
    found = real_outputs(quantized.program, *run_both(quantized.program, [sample]))
    assert abs(found["result"] - net.in_float(sample)["result"]).max() < 1.01 * scale
