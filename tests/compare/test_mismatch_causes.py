"""What is said of a board that returns only outputs."""

import numpy as np
import pytest

from pytest_npu.compare.exactness import ExactComparison
from pytest_npu.models.graph import Graph
from pytest_npu.tensors import Encoding, Traced
from tests.models.onnx_builder import ints, model_of

RNG = np.random.default_rng(0)
ENCODING = Encoding(0.1, 3, -128, 127)


def emulated(name, codes, encoding=ENCODING):
    return Traced(name, encoding.decode(codes), codes, encoding)


def compared(samples, board, graph=None):
    """`board` changes the integers of each sample's outputs."""
    comparison = ExactComparison(("emulator", "board"), lambda: graph)
    for index, outputs in enumerate(samples):
        given = board({t.name: (t.real if t.codes is None else t.codes).copy() for t in outputs})
        actual = {
            t.name: Traced(t.name, None, given[t.name], t.encoding)
            if t.encoding
            else Traced(t.name, given[t.name])
            for t in outputs
        }
        comparison.add_outputs(str(index), outputs, actual)
    return comparison


def samples_of(*shape, names="y", count=16):
    encodings = [Encoding(0.1 * 3**i, 20 * i, -128, 127) for i in range(len(names))]
    return [
        [
            emulated(n, RNG.integers(-60, 60, shape), e)
            for n, e in zip(names, encodings, strict=True)
        ]
        for _ in range(count)
    ]


def on_borders(y):
    inside = y[..., 1:-1, 1:-1].copy()
    y -= 40
    y[..., 1:-1, 1:-1] = inside
    return y


@pytest.mark.parametrize(
    ("shape", "fault", "said"),
    [
        ((1, 2, 8, 8), on_borders, "by at most 40 LSB: borders only"),
        ((1, 4), lambda y: y + np.array([0, 0, 9, 0]), "one channel only (2)"),
        ((1, 4), lambda y: np.rint(y * 0.5).astype(int), "constant gain of 0."),
        ((1, 4), lambda y: y + (y % 8 == 0), "rounding of ties"),
        ((1, 4), lambda y: y + RNG.integers(-7, 8, y.shape), "differs by at most 7 LSB"),
    ],
)
def test_outputs_get_the_patterns_of_layers_and_no_layer_is_blamed(shape, fault, said):
    measured = compared(samples_of(*shape), lambda out: {"y": fault(out["y"])}).measurement()
    assert said in measured.mismatch_causes[0][0]
    assert (measured.first_bad_layer, measured.mismatch, measured.findings) == (None, None, [])


def test_swapped_integers_are_recognized_though_their_scales_differ():
    samples = samples_of(1, 10, names="abc")
    (finding,) = compared(samples, lambda o: o | {"a": o["c"], "c": o["a"]}).measurement().findings
    assert finding.code == "output-order"
    assert "'a' holds the emulator's 'c', 'c' holds the emulator's 'a'" in finding.message


def test_outputs_that_are_one_sample_late():
    given = [{"y": np.zeros((1, 10), int)}]
    comparison = compared(samples_of(1, 10), lambda out: (given.append(out), given[-2])[1])
    assert "the sample before" in comparison.measurement().mismatch_causes[0][0]


def test_a_constant_output_points_to_the_boards_buffers():
    (finding,) = compared(samples_of(1, 10), lambda o: {"y": o["y"] * 0}).measurement().findings
    assert (finding.code, "buffer" in finding.hint) == ("output-constant", True)


@pytest.mark.parametrize(("index", "is_invalid"), [(16, True), (-1, True), (15, False)])
def test_an_index_is_held_against_its_axis(index, is_invalid):
    model = model_of("best, y = TopK(x, k)", inputs="float[1,16] x", k=ints(3))
    samples = [[Traced("y", RNG.integers(15, size=(1, 3)))] for _ in range(4)]
    comparison = compared(samples, lambda o: {"y": o["y"] * 0 + index}, Graph.from_model(model))
    said = comparison.measurement().mismatch_causes[0][0]
    assert (f"index {index}, which is out of range: TopK gives 0 to 15" in said) == is_invalid


@pytest.mark.parametrize(
    ("shape", "misread", "said"),
    [
        ((1, 3, 4, 5), lambda x: x.transpose(0, 2, 3, 1), "is transposed to NHWC"),
        ((1, 3, 4, 5), lambda x: x.reshape(1, 4, 5, 3).transpose(0, 3, 1, 2), "read as NHWC"),
        ((1, 4, 5, 3), lambda x: x.transpose(0, 3, 1, 2), "is transposed to NCHW"),
        ((1, 3, 4, 5), lambda x: x[:, ::-1], "BGR"),
        ((1, 4, 5, 3), lambda x: x[..., ::-1], "BGR"),
        ((1, 3, 4, 5), lambda x: x * 2, None),
        ((1, 60), lambda x: x[:, ::-1], None),
    ],
)
def test_an_input_that_the_board_misreads(shape, misread, said):
    weights = RNG.normal(size=(60, 10))
    inputs = [{"x": RNG.normal(size=shape)} for _ in range(6)]

    def run(samples):
        return ([emulated("y", ENCODING.encode(s["x"].reshape(1, 60) @ weights))] for s in samples)

    on_board = run({"x": misread(sample["x"])} for sample in inputs)
    comparison = compared(run(inputs), lambda _: {"y": next(on_board)[0].codes})
    cause = comparison.differing.misread_input(iter(inputs), run)
    assert said in cause[0] if said else cause is None
