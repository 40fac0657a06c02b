"""Defaults and rare forms, which a short random search can miss."""

import pytest

from tests.fixedpoint.networks import Network, any_chip, sqnr_db

PADDINGS = [
    {},
    {"pads": [1, 0, 0, 2]},
    {"pads": [1, 2, 1, 1], "dilations": [2, 1]},
    *({"auto_pad": mode} for mode in ("VALID", "SAME_UPPER", "SAME_LOWER")),
]


def wide_sqnr_db(net, result):
    samples = net.finish(result).samples(2)
    quantized = net.quantize(any_chip(), samples, activation_bits=16, weight_bits=16)
    assert quantized.cpu_nodes == {}
    return sqnr_db(net, quantized.program, samples)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize(
    ("op_type", "counting"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})],
)
def test_pools_with_every_padding(op_type, counting, ceil_mode, padding):
    net = Network()
    attrs = {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": ceil_mode} | counting | padding
    assert wide_sqnr_db(net, net.node(op_type, net.input(1, 2, 7, 8), **attrs)) > 70


@pytest.mark.parametrize("op_type", ["LeakyRelu", "Softmax", "Transpose", "Flatten", "ReduceMean"])
def test_attributes_that_are_left_out(op_type):
    net = Network()
    assert wide_sqnr_db(net, net.node(op_type, net.input(2, 3, 4))) > 55


@pytest.mark.parametrize(
    "layer",
    [
        lambda net, x: x,
        lambda net, x: net.node("Resize", x, "", [1.0, 1, 2, 2], mode="linear"),
        lambda net, x: net.node("Concat", x, x, axis=1),
        lambda net, x: net.node("Pad", x, [0, 0, 1, 1] * 2, mode="edge"),
    ],
)
def test_a_clip_that_lies_outside_its_inputs_range(layer):
    net = Network()
    x = net.node("MaxPool", net.node("Tanh", net.input(1, 1, 3, 3)), kernel_shape=[2, 2])
    assert wide_sqnr_db(net, net.node("Clip", layer(net, x), 2.0, 3.0)) > 70
