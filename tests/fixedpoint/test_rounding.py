"""Both executors' rounding, and the choice of multipliers, against exact fractions."""

from fractions import Fraction
from math import floor

import numpy as np
import pytest

from pytest_npu.fixedpoint.program import Op, Program, Rescale, Tensor
from pytest_npu.fixedpoint.quantizer.numbers import fitting_bits, ratio_of, rescale_for
from pytest_npu.fixedpoint.rounding import rescaled
from pytest_npu.tensors import Encoding
from tests.fixedpoint.networks import RULES, run_both

HALF = Fraction(1, 2)


def exactly(rule, value, shift):
    exact = Fraction(value, 2**shift)
    match rule:
        case "floor":
            return floor(exact)
        case "half_up":
            return floor(exact + HALF)
        case "half_away":
            return floor(abs(exact) + HALF) * (1 if exact > 0 else -1)
        case "half_even":
            return round(exact)
    first = min(shift, 31)
    return exactly("half_away", exactly("half_up", value, first), shift - first)


def test_the_rules_differ_as_their_names_say():
    halves = np.array([-5, -3, 3, 5]) << 31
    found = {r: rescaled(halves, Rescale(np.array(1), np.array(32), r)).tolist() for r in RULES}
    assert found == {
        "floor": [-3, -2, 1, 2],
        "half_up": [-2, -1, 2, 3],
        "half_away": [-3, -2, 2, 3],
        "half_even": [-2, -2, 2, 2],
        "double": [-3, -2, 2, 3],
    }
    # Three eighths become a half in the first of two roundings, and one in the second.
    assert rescaled(np.array(3 << 29), Rescale(np.array(1), np.array(32), "double")) == 1


def requantizing(accumulators, rescale, low, high):
    """A program whose input is added to each accumulator, which is then requantized."""
    shape = (3, len(accumulators))
    arrays = {"gain": np.array(1), "bias": np.array(accumulators)}
    return Program(
        "any",
        ["x"],
        {"y": "y"},
        [
            Op("quantize", "codes", ["x"], ["codes"]),
            Op("affine", "y", ["codes"], ["y"], arrays=arrays, rescales=[rescale]),
        ],
        {
            "x": Tensor((3, 1)),
            "codes": Tensor((3, 1), Encoding(1.0, 0, -1, 1)),
            "y": Tensor(shape, Encoding(1.0, 0, low, high)),
        },
    )


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("shift", [0, 1, 2, 8, 15, 16, 17, 24, 31, 32, 33, 37, 38, 46, 53, 60])
def test_both_executors_round_exactly_at_and_beside_ties(rule, shift):
    rng = np.random.default_rng(shift)
    for low, high in (-128, 127), (0, 255), (-32768, 32767):
        most = min(2 * high, 2 ** (61 - shift) - 1)
        wholes = [*rng.integers(-most, most, 12).tolist(), *range(max(-3, -most), min(3, most))]
        # The first of the double rule's two roundings has ties of its own, just off the others.
        offsets = (0, -(2**30), 2**30) if shift > 31 else (0,)
        ties = [((2 * n + 1) << shift) // 2 + offset for n in wholes for offset in offsets]
        for multiplier in 1, -(2 ** (shift // 2)), 1 + int(rng.integers(2 ** min(shift, 31))):
            accumulators = [tie // multiplier for tie in ties]
            rescale = Rescale(np.array(multiplier), np.array(shift), rule)
            program = requantizing(accumulators, rescale, low, high)
            (found,) = run_both(program, [{"x": np.float32([[-1], [0], [1]])}])
            expected = [
                [exactly(rule, (total + step) * multiplier, shift) for total in accumulators]
                for step in (-1, 0, 1)
            ]
            np.testing.assert_array_equal(found["y"], np.clip(expected, low, high))


def convolving(biases, rescale, low, high):
    """The same, as a convolution with a channel for each accumulator."""
    arrays = {"weights": np.ones((len(biases), 1, 1), int), "bias": np.array(biases)[:, None]}
    window = {"kernel": [1], "strides": [1], "dilations": [1], "before": [0], "after": [0]}
    return Program(
        "any",
        ["x"],
        {"y": "y"},
        [
            Op("quantize", "codes", ["x"], ["codes"]),
            Op("conv", "y", ["codes"], ["y"], window | {"groups": 1}, arrays, [rescale]),
        ],
        {
            "x": Tensor((1, 1, 3)),
            "codes": Tensor((1, 1, 3), Encoding(1.0, 0, -1, 1)),
            "y": Tensor((1, len(biases), 3), Encoding(1.0, 0, low, high)),
        },
    )


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("shift", [1, 16, 31, 38, 43, 46, 50, 54])
def test_a_convolution_rounds_exactly_where_float64_cannot_tell(rule, shift):
    """Each product lies as near a step as integers can, which is nearer than float64 resolves."""
    rng = np.random.default_rng(shift)
    nudge = {"floor": 0, "double": 2**shift // 2 + 2**30 * (shift > 31)}.get(rule, 2**shift // 2)
    for low, high in (0, 255), (-128, 127), (0, 32767):
        for multiplier in 1, 3, 1 + int(rng.integers(2 ** min(shift, 31))):
            steps = rng.integers(low + 1, min(high, 2 ** (62 - shift) - 1), 6).tolist()
            biases = [((step << shift) - nudge) // multiplier for step in steps]
            rescale = Rescale(np.array([[multiplier]]), np.array([[shift]]), rule)
            program = convolving(biases, rescale, low, high)
            (found,) = run_both(program, [{"x": np.float32([[[-1, 0, 1]]])}])
            expected = [
                [exactly(rule, (bias + step) * multiplier, shift) for step in (-1, 0, 1)]
                for bias in biases
            ]
            np.testing.assert_array_equal(found["y"][0], np.clip(expected, low, high))


@pytest.mark.parametrize("bits", [0, 4, 8, 12, 31])
def test_a_multiplier_is_the_nearest_of_its_width(bits):
    ratios = np.append(2.0 ** np.random.default_rng(bits).uniform(-25, 0, 200), [1, 1 - 1e-12])
    nearest, above = (rescale_for(ratios, bits, "floor", up=up) for up in (False, True))
    assert max(nearest.multiplier.max(), above.multiplier.max()) < 2 ** max(bits, 1)
    assert (abs(ratio_of(nearest) / ratios - 1) <= 2.0 ** -max(bits, 1)).all()
    assert (ratios <= ratio_of(above)).all()
    assert (ratio_of(above) < ratios * (1 + 2.0 ** (1 - max(bits, 1)))).all()


def test_a_multiplier_is_narrowed_only_where_int64_would_overflow():
    assert fitting_bits(31, 2**31) == 31  # TFLite's largest accumulator
    assert fitting_bits(31, 2**45) == 17
