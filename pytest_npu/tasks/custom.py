"""A metric of the user's own: the mean of a hook's score for each sample."""

import math
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from pytest_npu.data.dataset import Sample
from pytest_npu.data.hooks import Hook
from pytest_npu.data.sources import Item
from pytest_npu.results import Metrics
from pytest_npu.results.metrics import SOURCE_SUFFIX
from pytest_npu.tasks.base import Flips, ResampledRatio, Resampler, Scorer
from pytest_npu.tensors import Array, Tensors


class CustomMetric(Scorer):
    def __init__(self, name: str, hook: str, folder: Path) -> None:
        self._hook = Hook(hook, folder, ("evaluation", "metrics", name))
        self._totals = dict.fromkeys((name + SOURCE_SUFFIX, name), 0.0)
        self._name, self._count = name, 0
        self._resampler, self._drop = Resampler(), ResampledRatio()
        self._right_or_wrong = True  # while every score is 0 or 1
        self._losses: Counter[float] = Counter()
        self.flips, self.scored = Flips(), set()

    def add(self, sample: Sample, reference: Tensors, tested: Tensors, label: Item | None) -> None:
        self._count += 1
        scores = []
        for name, outputs in zip(self._totals, (reference, tested), strict=True):
            offered = {"inputs": copies(sample.inputs), "reference": copies(reference)}
            score = self._hook(
                WatchedCopies(outputs, self.scored), label=deepcopy(label), **offered
            )
            try:
                scores.append(float(score))
            except (TypeError, ValueError):
                raise self._hook.error(f"should return a number, not {score!r:.60}") from None
            self._totals[name] += scores[-1]
            if not math.isfinite(self._totals[name]):
                raise self._hook.error(f"returned {score} for {sample.name}")
        loss = scores[0] - scores[1]
        self._drop.add(self._resampler.next_weights(), loss, 1)
        self._right_or_wrong &= set(scores) <= {0, 1}
        if self._right_or_wrong:
            self._losses[loss] += 1
        texts = [f"{self._name} {score:.4g}" for score in scores]
        if texts[0] != texts[1]:
            self.flips.add(sample.name, loss, *texts)

    def metrics(self) -> Metrics:
        return {name: total / self._count for name, total in self._totals.items()}

    def counted(self) -> dict[str, tuple[int, int]]:
        return {self._name: (self._losses[1], self._losses[-1])} if self._right_or_wrong else {}

    def resampled(self) -> dict[str, Array]:
        return {} if self._right_or_wrong else {self._name: self._drop.ratios()}


def copies(tensors: Tensors) -> Tensors:
    """Copies for a hook, which may modify its arguments."""
    return {name: tensor.copy() for name, tensor in tensors.items()}


class WatchedCopies(dict[str, Array]):
    """Copies for a hook. The name of each tensor that the hook takes is added to `read`."""

    def __init__(self, tensors: Tensors, read: set[str]) -> None:
        super().__init__(copies(tensors))
        self._read = read

    def __getitem__(self, name: str) -> Array:
        self._read.add(name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        # With this defined, `dict(outputs)`, `**outputs` and `copy()` also go through __getitem__.
        return super().__iter__()

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return super().get(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        self._read.add(name)
        return super().pop(name, *default)

    def values(self) -> Any:
        self._read.update(self)
        return super().values()

    def items(self) -> Any:
        self._read.update(self)
        return super().items()
