"""How often the 95% intervals hold the true drop: the figures in docs/statistics.md.

    python benchmarks/interval_coverage.py [TRIALS]

For accuracy, every outcome is enumerated. For mAP and mIoU, data sets are drawn from a made-up
population of images, whose own drop is the truth, and go through the scorers that a run uses.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from pytest_npu.config.schema import Evaluation
from pytest_npu.data.dataset import Sample
from pytest_npu.data.preprocessing import Canvas, Geometry
from pytest_npu.judge.exact_interval import paired_interval
from pytest_npu.judge.intervals import drop_intervals
from pytest_npu.results.metrics import drop_of
from pytest_npu.tasks import Scorer, scorers_for
from pytest_npu.tensors import Array, Tensors

Image = tuple[Tensors, Tensors, Array | Tensors]  # the source's outputs, the tested ones, the label
POPULATION = 3000
CLASSES = 3
_GEOMETRY = Geometry((200, 200), (1, 1), (0, 0), Canvas(200, 200, 3, channels_first=True))
_interval = cache(paired_interval)


def exact_coverage(samples: int, lose: float, gain: float) -> float:
    """Outcomes too rare to be worth an interval count as misses."""
    covered = 0.0
    for lost in range(min(samples, 100) + 1):
        for gained in range(min(samples - lost, 100) + 1):
            ways = math.comb(samples, lost) * math.comb(samples - lost, gained)
            chance = (
                lose**lost * gain**gained * (1 - lose - gain) ** (samples - lost - gained) * ways
            )
            if chance > 1e-6:
                low, high = _interval(lost, gained, samples)
                covered += chance * (low <= lose - gain <= high)
    return covered


def scene(rng: np.random.Generator) -> Image:
    """Up to four objects and two false boxes. The tested model's boxes and scores are noisier."""
    count = rng.integers(1, 5)
    corners = rng.uniform(0, 150, (count + 2, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 50, corners.shape)])
    classes = rng.integers(CLASSES, size=count + 2)
    label = {"boxes": boxes[:count], "classes": classes[:count]}
    scores = np.append(rng.beta(4, 2, count), rng.beta(2, 4, 2))
    sides = []
    for pixels, doubt in ((1.5, 0), (0.8, 0.05)):
        boxes, scores = rng.normal(boxes, pixels), rng.normal(scores, doubt)
        sides.append({"b": boxes[None], "s": (np.eye(CLASSES)[classes] * scores[:, None])[None]})
    return sides[0], sides[1], label


def mask(rng: np.random.Generator) -> Image:
    """Classes of unequal size. The tested model spoils most images a little, and a few a lot."""
    true = rng.choice(CLASSES, (12, 12), p=rng.dirichlet([4, 2, 1]))
    found, sides = true, []
    for share in (rng.beta(2, 12), rng.beta(0.5, 20)):
        wrong = rng.random(true.shape) < share
        found = np.where(wrong, rng.integers(CLASSES, size=true.shape), found)
        sides.append({"y": found[None]})
    return sides[0], sides[1], true


TASKS: dict[str, Callable[[np.random.Generator], Image]] = {"map": scene, "miou": mask}


def scored(metric: str, images: Sequence[Image]) -> Scorer:
    keys = {"decode": "boxes"} if metric == "map" else {"task": "segmentation"}
    (scorer,) = scorers_for(Evaluation.model_validate({"data": "made up"} | keys), None, Path())
    for image in images:
        scorer.add(Sample("", {}, _GEOMETRY), *image)
    return scorer


@cache
def population(metric: str, size: int) -> tuple[list[Image], float]:
    rng = np.random.default_rng(0)
    images = [TASKS[metric](rng) for _ in range(size)]
    return images, drop_of(metric, scored(metric, images).metrics())


def bootstrap_coverage(metric: str, samples: int, trials: int, size: int = POPULATION) -> float:
    images, truth = population(metric, size)
    rng, covered = np.random.default_rng(samples), 0
    for _ in range(trials):
        scorer = scored(metric, [images[i] for i in rng.integers(size, size=samples)])
        interval = drop_intervals(scorer.metrics(), samples, {}, scorer.resampled())[metric]
        covered += interval.low <= truth <= interval.high
    return covered / trials


def main(trials: int) -> None:
    rates = (0, 0.01, 0.03, 0.1, 0.2, 0.4)
    for samples in (20, 50):
        least = min(exact_coverage(samples, lose, gain) for lose in rates for gain in rates)
        print(f"top1, {samples} samples: at least {least:.3f}", flush=True)
        for metric in TASKS:
            covered = bootstrap_coverage(metric, samples, trials)
            print(f"{metric}, {samples} samples: {covered:.3f} of {trials} trials", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
