"""A metric of the user's own: the mean of a hook's score for each sample."""

import math
from copy import deepcopy
from pathlib import Path

from pytest_npu.data.dataset import Sample
from pytest_npu.data.hooks import Hook
from pytest_npu.data.sources import Item
from pytest_npu.results import Figures
from pytest_npu.tasks.base import Scorer
from pytest_npu.tensors import Tensors


class CustomMetric(Scorer):
    def __init__(self, name: str, hook: str, folder: Path) -> None:
        self._hook = Hook(hook, folder, ("evaluation", "metrics", name))
        self._totals = dict.fromkeys((f"{name}_reference", name), 0.0)
        self._count = 0

    def add(self, sample: Sample, reference: Tensors, tested: Tensors, label: Item | None) -> None:
        self._count += 1
        for name, outputs in zip(self._totals, (reference, tested), strict=True):
            offered = {"inputs": copies(sample.inputs), "reference": copies(reference)}
            score = self._hook(copies(outputs), label=deepcopy(label), **offered)
            try:
                self._totals[name] += float(score)
            except (TypeError, ValueError):
                raise self._hook.error(f"should return a number, not {score!r:.60}") from None
            if not math.isfinite(self._totals[name]):
                raise self._hook.error(f"returned {score} for {sample.name}")

    def metrics(self) -> Figures:
        return {name: total / self._count for name, total in self._totals.items()}


def copies(tensors: Tensors) -> Tensors:
    """For a hook, which may write into what it is given."""
    return {name: tensor.copy() for name, tensor in tensors.items()}
