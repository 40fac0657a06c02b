from dataclasses import replace

import numpy as np
import pytest

from pytest_npu.compare.mismatch import first_mismatch
from pytest_npu.models.graph import Graph
from pytest_npu.tensors import Encoding, Traced
from tests import tiny_model

ENCODING = Encoding(0.05, 0, -128, 127)
GRAPH = Graph.from_model(tiny_model.classifier())
REAL = np.random.default_rng(0).normal(0, 45, (1, 6, 12, 12))


def coded(real):
    return np.clip(np.floor(real + 0.5), -128, 127).astype(np.int8)


CODES = coded(REAL)


def trace(**changed):
    names = ("image", "c", "d", "e")
    return [Traced(name, None, changed.get(name, CODES), ENCODING) for name in names]


def changed(where, by):
    result = CODES.astype(int)
    result[where] += by
    return coded(result)


def test_equal_traces_have_no_mismatch():
    assert first_mismatch(trace(), trace(), GRAPH) is None


def test_the_first_in_execution_order_is_named_by_its_node():
    wrong = CODES.copy()
    wrong[0, 0, 0, :2] = CODES[0, 0, 0, :2] + [3, -1]
    found = first_mismatch(trace(), trace(d=wrong, e=wrong)[::-1], GRAPH)
    assert (found.layer, found.tensor, found.operator) == ("pool", "d", "AveragePool")
    assert found.attributes == {"kernel_shape": [2, 2], "strides": [2, 2]}
    assert (found.count, found.elements, found.max_lsb) == (2, CODES.size, 3)
    assert found.inputs_identical is True


def test_a_fused_layer_is_named_by_the_node_that_does_the_work():
    found = first_mismatch(trace()[1:], trace(c=-CODES), GRAPH)
    assert (found.layer, found.attributes["fused_with"]) == ("conv", ["norm", "relu"])
    assert found.inputs_identical is None  # the input was not traced


def test_a_toolchains_name_for_the_layer_stands():
    expected = [replace(layer, node="relu") for layer in trace()[1:2]]
    assert first_mismatch(expected, trace(c=-CODES), GRAPH).operator == "Relu"


EIGHTHS = np.clip(np.rint(REAL * 8) / 8, -127, 127)


@pytest.mark.parametrize(
    ("expected", "found", "pattern"),
    [
        (CODES, changed(..., 1), "a constant offset of +1"),
        (CODES, changed(np.s_[:, 4], -2), "one channel only (4)"),
        (CODES, CODES[:, [0, 3, 2, 1, 4, 5]], "swapped channels (1, 3)"),
        (CODES, changed(np.s_[:, :, -1], 5), "borders only"),
        (CODES, coded(REAL * 252 / 256), "consistent with a constant gain of 0.98"),
        (coded(EIGHTHS), coded(np.rint(EIGHTHS)), "rounding of ties only"),
        (coded(EIGHTHS), -coded(-EIGHTHS), "rounding of ties only"),
        (CODES, coded(np.floor(REAL)), "consistent with truncation"),
        (CODES, CODES[..., :-1], "the shapes are [1, 6, 12, 12] and [1, 6, 12, 11]"),
    ],
)
def test_patterns(expected, found, pattern):
    assert pattern in first_mismatch(trace(d=expected), trace(d=found), None).pattern


def test_noise_has_no_pattern():
    rng = np.random.default_rng(1)
    for size in (0.3, 1, 5, 40):
        noisy = coded(REAL + rng.normal(0, size, REAL.shape))
        assert first_mismatch(trace(), trace(d=noisy), None).pattern is None


def test_floats_are_codes_only_on_the_grid():
    real = ENCODING.decode(CODES)
    assert first_mismatch(trace(), [Traced("d", real)], None) is None
    found = first_mismatch(trace(), [Traced("d", real + 0.005)], None)
    assert (found.count, found.max_lsb) == (CODES.size, 1)
    assert "between two quantization levels" in found.pattern
    assert "NaN" in first_mismatch(trace(), [Traced("d", real * np.nan)], None).pattern


def test_equal_codes_on_another_scale_differ():
    other = Traced("d", None, CODES, replace(ENCODING, scale=0.1))
    assert "gain of 2" in first_mismatch(trace(), [other], None).pattern
