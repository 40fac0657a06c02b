"""The largest sums that a layer can reach, where float32, float64 and int64 each give out."""

from dataclasses import replace

import numpy as np
import pytest

from pytest_npu.fixedpoint.program import Rescale
from tests.fixedpoint.networks import Network, any_chip, run_both, sqnr_db

WEIGHT_SHAPES = {
    "Conv": lambda n: (2, n, 1, 1),
    "ConvTranspose": lambda n: (n, 2, 1, 1),
    "Gemm": lambda n: (n, 2),
}


@pytest.mark.parametrize("op_type", WEIGHT_SHAPES)
@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize(
    ("activation_bits", "weight_bits", "terms"),
    [(8, 8, 500), (8, 8, 600), (8, 8, 1200), (8, 4, 40000), (16, 8, 5), (8, 16, 5), (16, 16, 3000)],
)
def test_the_last_bit_of_the_largest_sum(op_type, symmetric, activation_bits, weight_bits, terms):
    net = Network(terms)
    shape = (1, terms) if op_type == "Gemm" else (1, terms, 1, 1)
    weights = net.rng.uniform(0.93, 1, WEIGHT_SHAPES[op_type](terms))
    net.finish(net.node(op_type, net.input(*shape), weights, name="sum"))
    sample = {"x": net.rng.uniform(0.97, 1, shape).astype(np.float32)}
    widths = {"activation_bits": activation_bits, "weight_bits": weight_bits}
    program = net.quantize(any_chip(), [sample], symmetric=symmetric, **widths).program

    # A bias takes all of the sum away but its last bits, which requantization would hide.
    entry, layer = program.ops
    source = program.encoding(entry.outputs[0])
    steps = (source.encode(sample["x"]) - source.zero_point).ravel()
    totals = layer.arrays["weights"].reshape(2, -1) @ steps
    assert totals.min() > 0.8 * terms * 2 ** (activation_bits + weight_bits - 2)
    bias_shape = layer.arrays["bias"].shape
    layer.arrays["bias"] = ([3, 4] - totals).reshape(bias_shape)
    layer.rescales = [Rescale(np.ones(bias_shape, int), np.zeros(bias_shape, int), "floor")]
    found, _ = run_both(program, [sample, {"x": -sample["x"]}])
    assert (found["sum"].ravel() - program.encoding("sum").zero_point).tolist() == [3, 4]

    # With no bias to widen the type, the sum alone must be held exactly.
    shift = int(totals.max()).bit_length() - 6
    layer.arrays["bias"] *= 0
    layer.rescales = [replace(layer.rescales[0], shift=np.full(bias_shape, shift))]
    (found,) = run_both(program, [sample])
    assert (found["sum"].ravel() - program.encoding("sum").zero_point == totals >> shift).all()


def _resize(net, *plane):
    scales = [1.0, 1.0, *[1.5] * len(plane)]
    return net.node("Resize", net.input(1, 1, *plane), "", scales, mode="linear")


LARGEST = {
    "conv": lambda net: net.node("Conv", net.input(1, 256, 3, 3), np.ones((2, 256, 3, 3))),
    "gemm": lambda net: net.node("Gemm", net.input(1, 4096), np.ones((4096, 2)), [1e4, 0.0]),
    "matmul": lambda net: net.node("MatMul", net.input(2, 512), net.input(512, 2)),
    "mul": lambda net: net.node("Mul", net.input(8), net.input(8)),
    "add": lambda net: net.node("Add", net.input(8), net.node("Mul", net.input(8), 1e-5)),
    "mean": lambda net: net.node("GlobalAveragePool", net.input(1, 1, 400, 400)),
    "pool": lambda net: net.node("AveragePool", net.input(1, 1, 31, 31), kernel_shape=[30, 30]),
    "bilinear": lambda net: _resize(net, 3, 3),
    "trilinear": lambda net: _resize(net, 3, 3, 3),
}


@pytest.mark.parametrize("operator", LARGEST)
@pytest.mark.parametrize("tflite", [False, True])
def test_16_bits_and_the_widest_multiplier_do_not_wrap_around(operator, tflite):
    net = Network()
    net.finish(LARGEST[operator](net))
    samples = [{name: 1 - abs(x) / 100 for name, x in net.samples(1)[0].items()}]
    chip = any_chip(multiplier_bits={"default": 31}, tflite_arithmetic=tflite)
    quantized = net.quantize(chip, samples, activation_bits=16, weight_bits=16)
    assert quantized.cpu_nodes == {}
    assert sqnr_db(net, quantized.program, samples) > 75
