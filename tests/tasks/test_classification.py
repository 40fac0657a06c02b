from functools import partial

import numpy as np
import pytest

from pytest_npu.errors import InputError
from tests.tasks.scoring import scored

classify = partial(scored, task="classification")
THREE = np.eye(3)


def test_tied_scores_rank_by_lowest_index():
    falling, tied = [7.0, 6, 5, 4, 3, 2, 1], [0.0, 0, 1, 1, 0, 0, 0]  # 2, 3, 0, 1, 4, then 5
    metrics = classify([falling] * 4, [tied] * 4, [2, 3, 4, 5]).metrics()
    assert metrics == {
        "top1": 0.25,
        "top5": 0.75,
        "top1_reference": 0,
        "top5_reference": 0.75,
        "agreement": 0,
    }


def test_many_ties_against_counting():
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(0, 4, (200, 20)).astype(np.uint8), rng.integers(0, 20, 200)
    ahead = [(s > s[y]).sum() + (s[:y] == s[y]).sum() for s, y in zip(scores, labels, strict=True)]
    metrics = classify(scores, labels=labels).metrics()
    assert metrics["top1"] == np.mean(np.less(ahead, 1))
    assert metrics["top5"] == np.mean(np.less(ahead, 5))


def test_top5_is_not_given_where_it_could_not_fail():
    assert "top5" not in classify(np.eye(5), labels=range(5)).metrics()


def test_without_labels_there_is_agreement():
    scorer = classify(THREE[[0, 1, 2, 2]], THREE[[0, 1, 2, 0]])
    assert scorer.metrics() == {"agreement": 0.75}
    assert scorer.at_chance() is None


@pytest.mark.parametrize(
    ("labels", "keys"),
    [
        ([[1.0], [1.0]], {}),
        ([True, True], {}),
        (THREE[[1, 1]], {}),
        ([0, 0], {"label_offset": 1}),
        (["b", "b"], {"names": ["a", "b", "c"], "classes": "given"}),
    ],
)
def test_forms_of_a_label(labels, keys):
    assert classify(THREE[[1, 2]], labels=labels, **keys).metrics()["top1"] == 0.5


def test_forms_of_an_output():
    assert classify([7, 2], labels=[7, 3]).metrics()["top1"] == 0.5
    assert classify([0.9, 0.4], labels=[1, 1], score_threshold=0.5).metrics()["top1"] == 0.5
    heads = [{"a": [1.0, 0], "b": [0.0, 1]}]
    assert classify(heads, labels=[1], output="b").metrics()["top1"] == 1


@pytest.mark.parametrize(
    ("output", "label", "keys", "message"),
    [
        (THREE[0], 3, {}, "sample 0 has class 3, but the model's classes are 0 to 2"),
        (THREE[0], -1, {}, "has class -1"),
        (THREE[0], 0.5, {}, "not made of class indices"),
        (THREE[0], np.inf, {}, "not made of class indices"),
        (THREE[0], [], {}, "not one-hot"),
        (THREE[0], [1, 1, 0], {}, "not one-hot"),
        (THREE[0], "cat", {}, "which `classes` does not name"),
        (THREE[0], 0, {"names": ["a", "b"]}, "the labels name 2 classes and the model has 3"),
        (THREE[0], 0, {"names": list("abcd"), "classes": "given"}, "names 4 classes, but"),
        (THREE, 0, {}, "not class scores"),
        (0.5, 0, {}, "set `score_threshold`"),
        ({"a": [1.0, 0], "b": [0.0, 1]}, 0, {}, "name the one to score"),
    ],
)
def test_what_cannot_be_scored_is_refused(output, label, keys, message):
    with pytest.raises(InputError, match=message):
        classify([output], labels=[label], **keys)


@pytest.mark.parametrize(
    ("predicted", "labels", "at_chance"),
    [
        (np.random.default_rng(0).integers(0, 10, 200), np.arange(200) % 10, True),
        ([0] * 100, [0] * 95 + [1] * 5, True),
        ([0] * 95 + [1] * 5, [0] * 95 + [1] * 5, False),
        ([*(np.arange(60) % 10), *[0] * 140], np.arange(200) % 10, False),
        ([1, 2], [1, 2], False),
        ([3] * 10, [3] * 10, False),
    ],
    ids=["random", "always the commonest", "skewed but right", "weak", "few", "one class"],
)
def test_at_chance_looks_at_the_source_model(predicted, labels, at_chance):
    scorer = classify(np.eye(10)[predicted], np.eye(10)[labels], labels)
    assert (scorer.at_chance() is not None) == at_chance
