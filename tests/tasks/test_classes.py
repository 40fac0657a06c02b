"""Classes that a mean hides: those that a model loses, and those that are not evaluated."""

import numpy as np
import pytest

from pytest_npu.data.labels.base import InMemory
from pytest_npu.tasks.class_coverage import unscored_classes
from tests.tasks.scoring import scored, unmoved


@pytest.mark.parametrize(
    ("before", "after", "is_lost"), [(18, 0, 1), (18, 3, 1), (18, 4, 0), (5, 0, 1), (4, 0, 0)]
)
def test_a_classifier_loses_a_class(before, after, is_lost):
    labels = [2] * before + [0, 1] * 10
    tested = [2] * after + [1] * (before - after) + [0, 1] * 10
    names = ["cat", "dog", "fox"]
    scorer = scored(
        np.eye(3)[labels], np.eye(3)[tested], labels, names=names, task="classification"
    )
    expected = [f"fox (from {before} samples to {after})"] if is_lost else []
    assert scorer.lost_classes() == expected


@pytest.mark.parametrize(("score", "lost"), [(0.2, []), (0.05, ["class 1 (from 6 samples to 0)"])])
def test_a_detector_loses_a_class(score, lost):
    boxes = [[0, 0, 20, 20], [50, 50, 90, 90]]
    source, tested = ({"b": [boxes], "s": [np.diag([0.9, s])], "aux": [1]} for s in (0.3, score))
    labels = [{"boxes": boxes, "classes": [0, 1]}] * 6
    keys = {"decode": "boxes", "output": "s", "geometry": unmoved(100, 100)}
    scorer = scored([source] * 6, [tested] * 6, labels, **keys)
    assert (scorer.lost_classes(), scorer.scored) == (lost, {"b", "s"})


def test_a_segmenter_loses_a_class():
    mask = np.array([[0, 0, 1, 2]] * 2)
    source, tested = (np.eye(3)[m].transpose(2, 0, 1) for m in (mask, mask % 2))
    scorer = scored([source] * 6, [tested] * 6, [mask] * 6, task="segmentation")
    assert scorer.lost_classes() == ["class 2 (from 6 samples to 0)"]


def warnings(classes, chosen, form=np.asarray):
    labels = InMemory({index: form(kind) for index, kind in enumerate(classes)}, None, False)
    return [finding.message for finding in unscored_classes(labels, chosen, len(classes))]


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        lambda kind: np.eye(10)[kind],
        lambda kind: np.array([[kind, 255]] * 2),
        lambda kind: {"classes": np.array([kind, kind])},
    ],
    ids=["index", "one-hot", "mask", "boxes"],
)
@pytest.mark.parametrize("count", [40, 300, 800])
def test_the_first_samples_of_sorted_data(form, count):
    (message,) = warnings(np.repeat(range(10), 100), range(count), form)
    assert message.startswith(f"the {count} evaluated samples have only ")


def test_data_of_one_class():
    assert "all 20 evaluated samples have one class" in warnings([3] * 20, range(20))[0]
    assert warnings([3] * 20, range(20), lambda kind: {"classes": np.array([kind])}) == []


@pytest.mark.parametrize("classes", [2, 10, 1000])
@pytest.mark.parametrize("count", [16, 50, 300])
def test_shuffled_data_draws_nothing(classes, count):
    for seed in range(10):
        assert warnings(np.random.default_rng(seed).integers(classes, size=600), range(count)) == []
