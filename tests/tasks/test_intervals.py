"""The interval of a drop, and the samples that flipped."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from pytest_npu.judge.exact_interval import paired_interval, proportion_interval
from pytest_npu.judge.intervals import drop_intervals
from pytest_npu.results.metrics import drop_of
from pytest_npu.tasks.base import Resampler
from tests.tasks.scoring import scored, unmoved

simulation = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/interval_coverage.py"))


def intervals(scorer, samples):
    return drop_intervals(scorer.metrics(), samples, scorer.counted(), scorer.resampled())


@pytest.mark.parametrize("samples", [1, 5, 12])
def test_the_exact_interval_covers_whatever_the_rates(samples):
    rates = np.linspace(0, 1, 41).tolist()
    pairs = [(lose, gain) for lose in rates for gain in rates if 1 - lose - gain >= 0]
    assert min(simulation["exact_coverage"](samples, *pair) for pair in pairs) >= 0.95


def test_the_exact_interval_is_not_needlessly_wide():
    low, high = paired_interval(600, 400, 50_000)
    normal_margin = 1.96 * 1000**0.5 / 50_000
    assert normal_margin < (high - low) / 2 < 1.1 * normal_margin


def test_clopper_pearson_has_its_published_values():
    assert proportion_interval(5, 20) == pytest.approx((0.0866, 0.4910), abs=1e-4)


@pytest.mark.parametrize(("metric", "trials"), [("miou", 100), ("map", 30)])
def test_the_bootstrap_covers(metric, trials):
    assert simulation["bootstrap_coverage"](metric, 25, trials, size=300) >= 0.88


@pytest.mark.parametrize("metric", ["map", "miou"])
def test_a_resample_scores_as_its_images_would(metric):
    rng, resampler = np.random.default_rng(1), Resampler()
    images = [simulation["TASKS"][metric](rng) for _ in range(12)]
    for *_, label in images[::3] if metric == "map" else ():
        label["crowd"] = np.arange(len(label["classes"])) == 0
    weights = np.array([resampler.next_weights() for _ in images])
    drops = simulation["scored"](metric, images).resampled()
    assert len(drops) == 3 and drops[metric].std() > 0
    for resample in (0, 1, 2, 999):
        drawn = [images[i] for i in np.repeat(range(12), weights[:, resample])]
        metrics = simulation["scored"](metric, drawn).metrics()
        for name, values in drops.items():
            assert values[resample] == pytest.approx(drop_of(name, metrics), abs=1e-9)


@pytest.mark.parametrize(("samples", "high"), [(19, 1), (20, 0)])
def test_a_few_samples_prove_nothing(samples, high):
    rng = np.random.default_rng(2)
    images = [simulation["scene"](rng) for _ in range(samples)]
    scorer = simulation["scored"]("map", [(source, source, label) for source, _, label in images])
    assert intervals(scorer, samples)["map"].high == high


def test_flips_are_counted_in_full_and_listed_in_part():
    cat, dog = [1.0, 0.0], [0.0, 1.0]
    source, tested = [cat] * 30 + [dog] * 2 + [cat] * 68, [dog] * 30 + [cat] * 70
    scorer = scored(source, tested, [0] * 100, task="classification", names=["cat", "dog"])
    found = intervals(scorer, 100)
    assert (found["top1"].lost, found["top1"].gained, found["top1"].drop) == (30, 2, 0.28)
    assert (found["agreement"].lost, found["agreement"].gained) == (32, 0)
    flips = [tuple(flip.model_dump().values()) for flip in scorer.flips.listed()]
    assert flips == [
        *((f"sample {i}", "lost", "cat", "dog") for i in range(25)),
        *((f"sample {i}", "gained", "dog", "cat") for i in (30, 31)),
    ]


def test_an_image_that_loses_its_object_has_flipped():
    seen, missed = ({"b": [[[10.0, 10, 50, 50]]], "s": [[[score, 0]]]} for score in (0.9, 0.1))
    labels = [{"boxes": [[10, 10, 50, 50]], "classes": [0]}] * 2
    scorer = scored([seen, seen], [seen, missed], labels, decode="boxes", geometry=unmoved(99, 99))
    (flip,) = scorer.flips.listed()
    assert (flip.sample, flip.change) == ("sample 1", "lost")
    assert (flip.source, flip.tested) == ("1 of 1 objects, 0 false", "0 of 1 objects, 0 false")


def test_the_masks_that_suffer_most_come_first():
    true = np.arange(400).reshape(20, 20) % 2
    spoilt = [np.where(np.arange(400).reshape(20, 20) < n, 1 - true, true) for n in (1, 8, 40)]
    scorer = scored([true] * 3, spoilt, [true] * 3, task="segmentation")
    flips = [(flip.sample, flip.tested) for flip in scorer.flips.listed()]
    assert flips == [("sample 2", "90.0% of pixels"), ("sample 1", "98.0% of pixels")]


@pytest.mark.parametrize(("scale", "method"), [(1, "exact"), (0.5, "bootstrap")])
def test_a_metric_of_your_own_has_an_interval(tmp_path, scale, method):
    (tmp_path / "own.py").write_text("def score(outputs):\n    return outputs['y'].item()\n")
    source, tested = [scale] * 100, [0] * 20 + [scale] * 80
    scorer = scored(source, tested, metrics={"own": "own.py:score"}, folder=tmp_path)
    found = intervals(scorer, 100)["own"]
    assert found.method == method
    assert (found.low / scale, found.high / scale) == pytest.approx((0.12, 0.28), abs=0.04)
