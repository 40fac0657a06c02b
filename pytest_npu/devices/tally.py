"""Counts where a board's tensors differ from the emulator's."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pytest_npu.compare.alignment import comparable
from pytest_npu.compare.mismatch import first_mismatch
from pytest_npu.compare.outputs import Comparison, worst_of
from pytest_npu.models.graph import Graph
from pytest_npu.results import Measurement, Metrics, Mismatch
from pytest_npu.tensors import Traced

_BEYOND_ANY_BUDGET = 2**31


def _count(figures: Metrics, expected: Traced, found: Traced) -> bool:
    """Returns whether they were compared as codes."""
    a, b, are_codes = comparable(expected, found)
    count, steps = max(a.size, 1), float(_BEYOND_ANY_BUDGET)
    if a.shape == b.shape:
        if are_codes and expected.values is not None and found.values is not None:
            b = np.where(expected.values == found.values, a, b)  # even if both are off the grid
        count = int(np.count_nonzero(a != b))
        if np.isfinite(errors := np.abs(a.astype(np.float64) - b)).all():
            steps = errors.max(initial=0)
            if are_codes and (between := int(np.count_nonzero(errors % 1))):
                figures["off_grid"] = figures.get("off_grid", 0) + between
    figures["mismatches"] = figures.get("mismatches", 0) + count
    if are_codes:
        steps = min(steps, _BEYOND_ANY_BUDGET)
        figures["max_lsb"] = max(figures.get("max_lsb", 0), math.ceil(steps))
    return are_codes


class BoardTally:
    """One pass of the samples over a board."""

    def __init__(self, reference: str, graph: Callable[[], Graph]) -> None:
        self._sides, self._graph = [reference, "board"], graph
        self._comparison = Comparison(*self._sides)
        self._outputs: dict[str, Metrics] = {}
        self._inner: Metrics = {}
        self._layers: set[str] = set()
        self._earliest: tuple[int, Mismatch] | None = None

    def add_outputs(
        self, sample: str, expected: Sequence[Traced], found: Mapping[str, Traced]
    ) -> None:
        tested = {name: each.real for name, each in found.items()}
        reference = {each.name: each.real for each in expected}
        for each in expected:
            _count(self._outputs.setdefault(each.name, {}), each, found[each.name])
            if found[each.name].values is None and each.encoding is None and each.codes is not None:
                reference[each.name] = each.codes
        self._comparison.add(sample, reference, tested)

    def add_layers(self, expected: Sequence[Traced], found: Mapping[str, Traced]) -> None:
        differs = False
        for position, layer in enumerate(expected):
            if layer.name not in found:
                continue
            self._layers.add(layer.name)
            figures = {} if layer.name in self._outputs else self._inner  # counted already
            before = figures.get("mismatches", 0)
            are_codes = _count(figures, layer, found[layer.name])
            if (count := figures["mismatches"] - before) and not are_codes:
                figures["without_codes"] = figures.get("without_codes", 0) + count
            if count and not differs:
                differs = True
                if self._earliest is None or position < self._earliest[0]:
                    mismatch = first_mismatch(expected, list(found.values()), self._graph())
                    self._earliest = (position, mismatch) if mismatch else self._earliest

    def measurement(self) -> Measurement:
        findings = self._comparison.findings()
        outputs = {n: each | self._outputs[n] for n, each in self._comparison.figures().items()}
        metrics = worst_of({**outputs, "": self._inner}) | {"layers_compared": len(self._layers)}
        if off_grid := sum(each.get("off_grid", 0) for each in outputs.values()):
            metrics["off_grid"] = off_grid
        mismatch = self._earliest[1] if self._earliest else None
        return Measurement(
            compared=self._sides,
            samples=self._comparison.samples,
            evidence="independent",
            metrics=metrics,
            outputs=outputs,
            layers=self._inner,
            findings=findings,
            first_bad_layer=mismatch.layer if mismatch else None,
            mismatch=mismatch,
        )


def worst_of_repeats(repeats: Sequence[Measurement]) -> Measurement:
    """Every repeat must keep the budget, so each figure is the worst that any had."""

    def worst(each: Sequence[Metrics]) -> Metrics:
        values = {n: [one[n] for one in each if n in one] for figures in each for n in figures}
        higher_is_better = ("sqnr_db", "sample_sqnr_db", "cosine", "layers_compared")
        return {n: (min if n in higher_is_better else max)(seen) for n, seen in values.items()}

    merged = next((each for each in repeats if each.mismatch), repeats[0]).model_copy()
    merged.metrics = worst([each.metrics for each in repeats])
    merged.layers = worst([each.layers for each in repeats])
    merged.outputs = {n: worst([each.outputs[n] for each in repeats]) for n in merged.outputs}
    merged.findings = list({f.message: f for each in repeats for f in each.findings}.values())
    return merged
