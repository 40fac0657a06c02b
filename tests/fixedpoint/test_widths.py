"""Options against what a target allows, and the widths of single layers."""

import numpy as np
import pytest

from pytest_npu.config.schema import Quantization
from pytest_npu.errors import InputError
from pytest_npu.fixedpoint.scheme import Scheme
from pytest_npu.models.folding import fold
from tests.fixedpoint.networks import Network, any_chip, shipped, sqnr_db


def chain():
    net = Network()
    x = net.node("MaxPool", net.input(1, 4, 6, 6), kernel_shape=[2, 2], name="pool")
    for name in "head", "body[0]", "tail":
        x = net.node("Conv", x, net.normal(4, 4, 1, 1), name=name)
        x = net.node("Relu", net.node("Add", x, 0.5, name=f"{name}.bias"), name=f"{name}.relu")
    fold(net.finish(x).graph)
    return net


def wide_layers(program):
    return {name for name, t in program.layers().items() if program.encoding(t).bits > 8}


@pytest.mark.parametrize(
    ("layers", "wide"),
    [
        ({}, set()),
        ({"body[0]": 16}, {"body[0]"}),
        ({"tail.relu": 16}, {"tail"}),
        ({"tail.bias": 16}, {"tail"}),
        ({"head": 16}, {"x::int", "pool", "head"}),
        ({"pool": 16}, {"x::int", "pool"}),
        ({"*": 16, "tail": 8}, {"x::int", "pool", "head", "body[0]"}),
        ({"tail": 8, "*": 16}, {"x::int", "pool", "head", "body[0]", "tail"}),
    ],
)
def test_layers_widens_the_named_layers_and_no_others(layers, wide):
    net = chain()
    program = net.quantize(shipped("kl630"), net.samples(), layers=layers).program
    assert wide_layers(program) == wide
    for op in program.ops:
        if op.kind == "conv":
            assert (abs(op.arrays["weights"]).max() > 127) == (op.name in wide)


@pytest.mark.parametrize(
    ("layers", "unused"),
    [
        ({"pool": 16}, ["pool"]),
        ({"sin": 16}, ["sin"]),
        ({"removed": 16}, [None]),
        ({"pool": 16, "conv": 16}, []),
        ({"pool": 8}, []),
        ({"*": 16}, []),
        ({"pool": 16, "p*": 8}, []),
    ],
)
def test_an_entry_of_layers_that_has_no_effect_is_reported(layers, unused):
    net = Network()
    x = net.node("Conv", net.input(1, 4, 6, 6), net.normal(4, 4, 1, 1), name="conv")
    x = net.node("MaxPool", x, kernel_shape=[2, 2], name="pool")
    net.finish(net.node("Sin", x, name="sin"))
    findings = net.quantize(shipped("kl630"), net.samples(), layers=layers).findings
    assert [(f.code, f.node) for f in findings] == [("option-unused", node) for node in unused]


@pytest.mark.parametrize("target", ["kl630", "tda4vm", "am68a"])
def test_16_bits_are_far_closer_to_float(target):
    net = chain()
    samples = net.samples()
    narrow, wide = (
        sqnr_db(net, net.quantize(shipped(target), samples, layers={"*": bits}).program, samples)
        for bits in (8, 16)
    )
    assert 25 < narrow < wide - 30


@pytest.mark.parametrize(("default", "asked"), [(8, 16), (16, 8)])
@pytest.mark.parametrize(
    "layer",
    [
        lambda net, x: net.node("AveragePool", x, kernel_shape=[2, 2], name="it"),
        lambda net, x: net.node("Resize", x, "", [1.0, 1, 2, 2], mode="linear", name="it"),
        lambda net, x: net.node("Pad", x, [0, 0, 1, 1] * 2, name="it"),
        lambda net, x: net.node("Concat", x, x, axis=1, name="it"),
    ],
)
def test_a_layer_that_could_keep_its_inputs_scale_still_takes_its_width(layer, default, asked):
    net = Network()
    net.finish(layer(net, net.node("Tanh", net.input(1, 2, 4, 4))))
    options = {"activation_bits": default, "layers": {"it": asked}}
    program = net.quantize(any_chip(pool_reciprocal_bits=12), net.samples(), **options).program
    assert program.encoding("it").bits == asked


def test_a_constant_operand_is_as_wide_as_its_layer():
    net = Network()
    net.finish(net.node("MatMul", net.normal(4, 4), net.input(4, 4), name="mix"))
    samples = net.samples()
    program = net.quantize(any_chip(), samples, layers={"mix": 16}).program
    assert sqnr_db(net, program, samples) > 75


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("kl520", {"activation_bits": 16}, "kl520 cannot do activation_bits: 16; it takes 8"),
        ("kl520", {"layers": {"conv*": 16}}, "kl520 cannot do layers.conv*: 16; it takes 8"),
        ("kl720", {"weight_bits": 4}, "kl720 cannot do weight_bits: 4; it takes 8 or 16"),
        ("tda4vm", {"symmetric": False}, "tda4vm cannot do symmetric: false; it takes true"),
    ],
)
def test_an_option_that_the_target_lacks_is_refused_by_name(target, options, message):
    with pytest.raises(InputError) as raised:
        Scheme.of(shipped(target), Quantization(**options))
    assert str(raised.value) == message


def test_per_channel_scales_save_a_channel_of_small_weights():
    net = Network()
    weights = net.normal(2, 16, 1, 1) * np.float32([1, 0.01]).reshape(2, 1, 1, 1)
    net.finish(net.node("Conv", net.input(1, 16, 2, 2), weights))
    programs = (
        net.quantize(any_chip(), net.samples(), per_channel=p).program for p in (True, False)
    )
    each, shared = (abs(program.ops[1].arrays["weights"][1]).max() for program in programs)
    assert (each, shared) == (127, pytest.approx(1.5, abs=1))


def test_a_bias_too_large_for_the_chip_coarsens_the_weights_and_says_so():
    net = Network()
    net.finish(net.node("Conv", net.input(1, 4, 2, 2), net.normal(1, 4, 1, 1), [200.0], name="c"))
    samples = net.samples()
    quantized = net.quantize(shipped("tda4vm"), samples)
    assert [(found.code, found.node) for found in quantized.findings] == [("bias-overflow", "c")]
    assert quantized.program.ops[1].arrays["bias"].max() < 2**15
    assert sqnr_db(net, quantized.program, samples) > 40
    assert "16 bits" in quantized.findings[0].hint
    (still,) = net.quantize(shipped("tda4vm"), samples, layers={"c": 16}).findings
    assert "16 bits" not in still.hint


def test_the_small_weights_of_a_wide_average_are_not_taken_for_dead():
    net = Network()
    net.finish(net.node("Gemm", net.input(1, 50_000), np.full((50_000, 1), 2e-5)))
    samples = [{"x": abs(sample["x"]).clip(0, 1)} for sample in net.samples(2)]
    assert sqnr_db(net, net.quantize(any_chip(), samples).program, samples) > 45
