"""Random graphs with branches, in which fusion, shared scales and float nodes meet."""

import pytest

from tests.fixedpoint.networks import RULES, SEEDS, any_chip, run_both, sqnr_db
from tests.fixedpoint.operators import Draw

CHANNELS = 16  # enough for onnxruntime's blocked layout, which has fusions of its own
SHAPE = [1, CHANNELS, 4, 4]


def _conv(draw, x, inputs=CHANNELS, kernel=1, group=1):
    weights = draw.normal(CHANNELS, inputs // group, kernel, kernel)
    weights /= weights[0].size ** 0.5
    bias = draw.normal(CHANNELS) / 4
    return draw.node("Conv", x, weights, bias, pads=[kernel // 2] * 4, group=group)


def _shuffle(draw, x, y):
    pairs = draw.node("Transpose", draw.node("Reshape", x, [1, 2, -1, 16]), perm=[0, 2, 1, 3])
    return draw.node("Reshape", pairs, SHAPE)


def _swap_halves(draw, x, y):
    halves = draw.node("Split", x, [CHANNELS // 2] * 2, axis=1, outputs=2)
    return draw.node("Concat", halves[1], draw.node("Relu", halves[0]), axis=1)


def _down_and_up(draw, x, y):
    pool = draw.pick("MaxPool", "AveragePool")
    small = draw.node(pool, x, kernel_shape=[2, 2], strides=[2, 2])
    return draw.node("Resize", small, "", [1.0, 1, 2, 2], mode=draw.pick("nearest", "linear"))


BLOCKS = [
    lambda draw, x, y: _conv(draw, x),
    lambda draw, x, y: _conv(draw, x, kernel=3, group=draw.pick(1, CHANNELS)),
    lambda draw, x, y: _conv(draw, draw.node("Concat", x, y, axis=1), 2 * CHANNELS),
    lambda draw, x, y: _conv(draw, draw.node("Pad", x, [0, 0, 1, 0, 0, 0, -1, 0])),
    lambda draw, x, y: draw.node("Add", x, y),
    lambda draw, x, y: draw.node("Mul", x, draw.node("Sigmoid", y)),
    lambda draw, x, y: draw.node("Mul", x, draw.node("Sigmoid", draw.node("GlobalAveragePool", y))),
    lambda draw, x, y: draw.node("Sub", draw.normal(CHANNELS, 1, 1), x),
    lambda draw, x, y: draw.node("MatMul", draw.node("Softmax", x), y),
    lambda draw, x, y: draw.node("Relu", x),
    lambda draw, x, y: draw.node("Clip", x, -0.5, 1.5),
    lambda draw, x, y: draw.node("LeakyRelu", x, alpha=0.1),
    lambda draw, x, y: draw.node("LRN", x, size=3),  # stays in float
    _shuffle,
    _swap_halves,
    _down_and_up,
]


@pytest.mark.parametrize("seed", range(2 * len(SEEDS)))
def test_a_random_network_is_exact_at_mixed_widths_and_near_float_at_16_bits(seed):
    draw = Draw(seed)
    tensors = [draw.input(*SHAPE)]
    for _ in range(8):
        tensors.append(draw.pick(*BLOCKS)(draw, tensors[-1], draw.pick(*tensors)))
    draw.finish(tensors[-1], draw.pick(*tensors[1:-1]))
    chip = any_chip(
        rounding={"default": RULES[seed % len(RULES)]},
        multiplier_bits={"default": draw.pick(8, 31), "conv": draw.pick(0, 8, 31)},
        unsigned_when_positive=draw.pick(False, True),
    )
    samples, symmetric = draw.samples(2), draw.pick(False, True)

    layers = {node.name: draw.pick(8, 8, 16) for node in draw.graph.nodes}
    mixed = draw.quantize(chip, samples, symmetric=symmetric, layers=layers)
    assert set(mixed.cpu_nodes) == {name for name in layers if name.startswith("LRN")}
    run_both(mixed.program, [samples[0], {"x": 9 * samples[1]["x"]}])

    wide = draw.quantize(chip, samples, symmetric=symmetric, activation_bits=16, weight_bits=16)
    assert sqnr_db(draw, wide.program, samples) > 55
