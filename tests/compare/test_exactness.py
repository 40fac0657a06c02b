import numpy as np
import pytest

from pytest_npu.compare.exactness import ExactComparison
from pytest_npu.models.graph import Graph
from pytest_npu.tensors import Encoding, Traced

CODES = np.int8([-128, 0, 5, 60])


def tensor(codes=CODES, scale=0.5, *, name="y", encoded=True, gain=1):
    encoding = Encoding(scale, 0, -128, 127)
    return Traced(name, encoding.decode(codes) * gain, codes, encoding if encoded else None)


def compare(expected, actual, layers=((), ()), *, same_format, factor=None):
    comparison = ExactComparison(
        ("reference", "emulator"), lambda: Graph([], {}, [], [], {}), same_format=same_format
    )
    comparison.add_outputs("sample", [expected], {"y": actual} if actual else {}, factor)
    comparison.add_layers(layers[0], {layer.name: layer for layer in layers[1]})
    return comparison.measurement()


def counts(measured):
    return measured.metrics["mismatches"], measured.metrics.get("max_lsb")


@pytest.mark.parametrize("same_format", [True, False])
@pytest.mark.parametrize(
    ("actual", "expected_counts"),
    [
        (tensor(), (0, 0)),
        (tensor(gain=1 + 1e-7), (0, 0)),
        (tensor(np.int8([127, 0, 4, 60])), (2, 255)),
        (tensor(scale=0.25), (3, 64)),
        (tensor(gain=0.5), (3, 64)),
        (tensor(gain=0.5, encoded=False), (3, 64)),
        (tensor(CODES[:2]), (4, 2**31)),
        (None, (4, 2**31)),
    ],
)
def test_outputs_are_compared_through_their_encodings(actual, expected_counts, same_format):
    assert counts(compare(tensor(), actual, same_format=same_format)) == expected_counts


@pytest.mark.parametrize("encoded", [True, False])
@pytest.mark.parametrize(("scale", "mismatches"), [(0.25, 0), (0.125, 3)])
def test_only_the_known_factor_is_excused(scale, mismatches, encoded):
    expected, actual = tensor(encoded=encoded), tensor(scale=scale, encoded=encoded)
    measured = compare(expected, actual, same_format=True, factor=0.5)
    assert measured.metrics["mismatches"] == mismatches
    assert [finding.code for finding in measured.findings] == ["scale-mismatch"]
    assert not compare(expected, expected, same_format=True, factor=0.5).findings


def test_only_a_board_may_store_the_same_values_in_another_way():
    expected = tensor(np.int8([2, 4]))
    for actual in tensor(np.int8([4, 8]), 0.25), Traced("y", expected.real):
        assert compare(expected, actual, same_format=False).metrics["mismatches"] == 0
        assert compare(expected, actual, same_format=True).metrics["mismatches"] == 2


@pytest.mark.parametrize("same_format", [True, False])
def test_layers_that_are_traced_as_floats_are_compared(same_format):
    layers = [Traced("a", np.float32([1, 1]))], [Traced("a", np.float32([-1, 1]))]
    measured = compare(tensor(), tensor(), layers, same_format=same_format)
    assert measured.layers == {"mismatches": 1, "without_codes": 1}
    assert (measured.first_bad_layer, measured.metrics["layers_compared"]) == ("a", 1)


def test_only_a_board_may_leave_a_layer_out():
    layers = [tensor(name="a")], []
    assert compare(tensor(), tensor(), layers, same_format=True).metrics["mismatches"] == 4
    assert compare(tensor(), tensor(), layers, same_format=False).metrics["layers_compared"] == 0


@pytest.mark.parametrize("encoded", [True, False])
@pytest.mark.parametrize(("offset_lsb", "mismatches"), [(0.01, 0), (1, 3)])
def test_an_offset_of_one_lsb_in_16_bits_is_no_float_noise(offset_lsb, mismatches, encoded):
    codes, encoding = np.int16([-32000, 7, 32000]), Encoding(2**-10, 0, -32768, 32767)
    expected, actual = (
        Traced("y", np.float32((codes + lsb) / 1024), codes, encoding if encoded else None)
        for lsb in (0.0, offset_lsb)
    )
    assert compare(expected, actual, same_format=True).metrics["mismatches"] == mismatches


def test_a_wrong_recorded_scale_counts_even_if_the_simulator_does_not_use_it():
    assert counts(compare(tensor(), tensor(scale=0.25, gain=2), same_format=True)) == (3, 64)


def test_the_known_factor_is_excused_where_the_recorded_scale_is_right():
    assert counts(compare(tensor(), tensor(gain=0.5), same_format=True, factor=0.5)) == (0, 0)


def test_a_sample_of_zeros_gives_no_max_lsb_to_an_output_on_another_scale():
    comparison = ExactComparison(("a", "b"), lambda: Graph([], {}, [], [], {}), same_format=True)
    for codes in CODES * 0, CODES:
        actual = tensor(codes, encoded=False, gain=0.5)
        comparison.add_outputs("sample", [tensor(codes, encoded=False)], {"y": actual})
    assert counts(comparison.measurement()) == (3, None)
