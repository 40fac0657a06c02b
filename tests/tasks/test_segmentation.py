from functools import partial

import numpy as np
import pytest

from pytest_npu.data.preprocessing import Canvas, Geometry
from pytest_npu.errors import InputError
from tests.tasks.scoring import scored, unmoved

segment = partial(scored, task="segmentation")
HALVES = np.array([[0, 0, 1, 1]] * 2)


def scores(class_map):
    return np.eye(3)[class_map].transpose(2, 0, 1)


def test_miou_comes_from_one_confusion_matrix():
    masks = [HALVES, np.array([[2, 2, 2, 255], [0, 0, 0, 255]])]
    tested = [[[0, 0, 0, 1], [0, 0, 1, 1]], [[2, 2, 0, 1], [0, 0, 0, 1]]]
    scorer = segment([scores(mask % 255) for mask in masks], list(map(scores, tested)), masks)
    assert scorer.metrics() == pytest.approx(
        {
            "miou": (7 / 9 + 3 / 4 + 2 / 3) / 3,
            "pixel_accuracy": 12 / 14,
            "miou_reference": 1,
            "pixel_accuracy_reference": 1,
            "agreement": 12 / 16,
        }
    )
    assert scorer.at_chance() is None


def test_losing_an_imagined_class_does_not_hide_a_loss():
    reference, tested = [[2, 0, 1, 1], [0, 0, 1, 1]], [[1, 0, 1, 1], [0, 0, 1, 1]]
    metrics = segment([scores(reference)], [scores(tested)], [HALVES]).metrics()
    assert metrics["miou_reference"] == pytest.approx((3 / 4 + 1) / 3)
    assert metrics["miou"] == pytest.approx((3 / 4 + 4 / 5) / 3)


@pytest.mark.parametrize(
    ("output", "keys"),
    [
        (np.eye(3)[HALVES], {"geometry": unmoved(4, 2)}),
        (np.eye(3)[HALVES], {"geometry": unmoved(8, 4, channels_first=False)}),
        (scores([[0, 1]]), {"geometry": unmoved(4, 2)}),
        (HALVES, {}),
        (HALVES[None] * 0.4 + 0.3, {"score_threshold": 0.5}),
    ],
    ids=["channels last", "as the input", "coarser", "indices", "one score"],
)
def test_forms_of_an_output(output, keys):
    assert segment([output], labels=[HALVES], **keys).metrics()["miou"] == 1


def test_a_letterboxs_padding_is_not_scored():
    geometry = Geometry((8, 4), (0.5, 0.5), (0, 1), Canvas(4, 4, 3, channels_first=True))
    right, wrong = (np.pad(m, [(1, 1), (0, 0)], constant_values=2) for m in (HALVES, 1 - HALVES))
    mask = HALVES.repeat(2, 0).repeat(2, 1)
    metrics = segment([scores(right)], [scores(wrong)], [mask], geometry=geometry).metrics()
    assert (metrics["miou_reference"], metrics["miou"], metrics["agreement"]) == (1, 0, 0)


def test_what_was_cropped_away_is_not_scored():
    geometry = Geometry((6, 2), (1, 1), (-1, 0), Canvas(4, 2, 3, channels_first=True))
    mask = np.pad(HALVES, [(0, 0), (1, 1)], constant_values=2)
    assert segment([scores(HALVES)], labels=[mask], geometry=geometry).metrics()["miou"] == 1


def test_at_chance():
    background = [scores(HALVES * 0)]
    assert "guessing gives 0.500" in segment(background, labels=[HALVES]).at_chance()
    assert "`ignore_label` 255" in segment(background, labels=[HALVES * 255]).at_chance()


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (HALVES * 3, "has class 3"),
        (HALVES / 2, "not made of class indices"),
        (HALVES.T, "is 2×4 pixels, but the image is 4×2"),
        (HALVES * 0 + 255, "every pixel of the masks is 255"),
        (1, "not a mask"),
    ],
)
def test_bad_masks(mask, message):
    with pytest.raises(InputError, match=message):
        segment([scores(HALVES)], labels=[mask], geometry=unmoved(4, 2)).metrics()
