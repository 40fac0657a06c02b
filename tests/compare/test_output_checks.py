import numpy as np
import pytest

from pytest_npu.compare.data_checks import input_ranges, range_findings
from pytest_npu.compare.output_checks import OutputChecks
from pytest_npu.compare.outputs import Comparison
from pytest_npu.tensors import Encoding


def eight_bits(low, high):
    scale = (high - low) / 255
    return Encoding(scale, round(-low / scale), 0, 255)


def findings(samples, encoding, told=True):
    checks = OutputChecks()
    for values in samples:
        tested = encoding.decode(encoding.encode(values))
        checks.add({"y": np.float32(values)}, {"y": tested}, {"y": encoding} if told else {})
    return {finding.code: finding.message for finding in checks.findings()}


def boxes_and_scores(rng, size=640, classes=2):
    return np.vstack([rng.uniform(0, size, (4, 100)), rng.uniform(0, 1, (classes, 100))])[None]


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("size", [640, 320])
@pytest.mark.parametrize(
    ("layout", "axis"), [(lambda v: v, 1), (lambda v: v.swapaxes(1, 2), 2), (np.ravel, 0)]
)
def test_scores_lost_among_boxes(layout, axis, size, told):
    rng = np.random.default_rng(0)
    samples = [layout(boxes_and_scores(rng, size)) for _ in range(8)]
    assert f"of axis {axis} " in findings(samples, eight_bits(0, size), told)["output-collapsed"]


def test_whole_tensor_figures_miss_that():
    values, encoding = boxes_and_scores(np.random.default_rng(0)), eight_bits(0, 640)
    comparison = Comparison("a", "b")
    comparison.add("0", {"y": values}, {"y": encoding.decode(encoding.encode(values))})
    assert comparison.figures()["y"]["sqnr_db"] > 50
    assert "4, 5 of axis 1 never vary" in findings([values], encoding)["output-collapsed"]


def test_one_class_of_eighty_is_enough():
    values = boxes_and_scores(np.random.default_rng(0), classes=80)
    values[:, 5:] *= 1e-3
    assert "4 to 83 of axis 1" in findings([values], eight_bits(0, 640))["output-collapsed"]


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize(
    ("candidates", "rest"),
    [(100, (0, 640)), (1, (0, 640)), (100, (-3.9, 3.9))],
    ids=["keypoints", "one person", "mask coefficients"],
)
def test_one_row_of_scores_among_many_is_enough(candidates, rest, told):
    rng = np.random.default_rng(0)
    ranges = [(0, 640)] * 4 + [(0, 0.45)] + [rest] * 34
    samples = [np.array([[rng.uniform(*r, candidates) for r in ranges]]) for _ in range(40)]
    message = findings(samples, eight_bits(-4, 240 if rest[0] else 640), told)["output-collapsed"]
    assert "positions 4 of axis 1 never vary" in message


def test_one_row_of_sparse_scores_is_zeroed_among_fractions():
    source, checks = np.random.default_rng(0).random((1, 56, 100)), OutputChecks()
    source[:, 4, 3:] = 0
    tested = source * (np.arange(56) != 4)[:, None]
    checks.add({"y": source}, {"y": tested}, {"y": eight_bits(0, 1)})
    assert "positions 4 of axis 1 never vary" in checks.findings()[0].message


@pytest.mark.parametrize("shape", [(), (7, 7)], ids=["pooled", "map"])
def test_a_weak_feature_is_no_score(shape):
    rng = np.random.default_rng(0)
    features = np.maximum(rng.normal(-0.5, 1, (40, 64, *shape)), 0)
    peaks = features.reshape(40, 64, -1).max((0, 2))
    gains = np.array([0.4, *np.geomspace(3.5, 100, 63)]) / peaks
    samples = (features * gains.reshape(64, *[1] * len(shape)))[:, None]
    assert findings(samples, eight_bits(0, 100)) == {}


def test_healthy_outputs_draw_nothing():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 4, (20, 1, 1000))
    softmax = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    rare_classes = boxes_and_scores(rng, 1, classes=80)
    rare_classes[:, 5:] *= 1e-3
    features = rng.exponential(3, (8, 1, 64, 7, 7)) * (rng.random((64, 1, 1)) > 0.3)
    for samples in (logits, logits[:2], softmax, [rare_classes], features):
        assert findings(samples, eight_bits(np.min(samples), np.max(samples))) == {}


def test_saturation():
    values = np.linspace(0, 10, 1000)[None]
    message = findings([values], eight_bits(0, 8))["output-saturated"]
    assert message.startswith("19.7% of the values of output 'y' lie outside its range of 0 to 8")


@pytest.mark.parametrize("sizes", [(5, 5), (5, 7)])
def test_swapped_outputs(sizes):
    a, b = (np.random.default_rng(size + i).normal(size=size) for i, size in enumerate(sizes))
    for tested, codes in (({"a": b, "b": a}, ["output-order"]), ({"a": a, "b": b}, [])):
        checks = OutputChecks()
        checks.add({"a": a, "b": b}, {name: v * 1.01 for name, v in tested.items()}, {})
        assert [finding.code for finding in checks.findings()] == codes


@pytest.mark.parametrize(
    ("calibration", "evaluation", "effect"),
    [
        ((0, 1), (0, 255), "saturates"),
        ((0, 1), (-1, 1), "saturates"),
        ((0, 255), (0, 1), "few of the quantization levels"),
        ((0, 255), (5, 240), None),
    ],
)
def test_data_on_different_scales(calibration, evaluation, effect):
    rng = np.random.default_rng(0)
    ranges = (
        input_ranges({"x": rng.uniform(*span, (3, 9, 9))} for _ in range(5))
        for span in (calibration, evaluation)
    )
    found = [finding.message for finding in range_findings(*ranges)]
    assert [effect in message for message in found] == ([True] if effect else [])
