"""Compares two executions that should give the same integers, and counts the mismatches."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from pytest_npu.compare.alignment import comparable, decode_differently
from pytest_npu.compare.mismatch import count_mismatches, first_mismatch
from pytest_npu.compare.mismatch_causes import DifferingOutputs
from pytest_npu.compare.outputs import Comparison, worst_of
from pytest_npu.models.graph import Graph
from pytest_npu.results import Finding, Measurement, Metrics, Mismatch
from pytest_npu.tensors import Traced

_BEYOND_ANY_BUDGET = 2**31  # in LSB; for a tensor that is missing, misshapen or not finite
_MOST_CAUSES = 2


class ExactComparison:
    """Accumulates the mismatches in outputs and inner layers, one sample at a time.

    A board may leave layers out, and may return floats or another encoding. With `same_format`,
    both sides come from one toolchain, so they must also store the same tensors in the same way.
    """

    def __init__(
        self, sides: tuple[str, str], graph: Callable[[], Graph], *, same_format: bool = False
    ) -> None:
        self._sides, self._graph, self._same_format = sides, graph, same_format
        self._comparison = Comparison(*sides, digested=same_format)
        self.differing = DifferingOutputs(sides)
        self._outputs: dict[str, Metrics] = {}
        self._inner: Metrics = {}
        self._values: Counter[str] = Counter()  # as `Measurement.values_compared`
        self._layers: set[str] = set()
        self._rescaled: set[str] = set()
        self._without_lsb: set[str] = set()
        self._earliest: tuple[int, Mismatch] | None = None

    def add_outputs(
        self,
        sample: str,
        expected: Sequence[Traced],
        actual: Mapping[str, Traced],
        known_scale_factor: float | None = None,
    ) -> int:
        """Returns how many values differ. See `Executor.known_scale_factor` for the factor."""
        reference, count = {}, 0
        for output in expected:
            name, other = output.name, actual.get(output.name)
            reference[name] = output.real
            if other and other.values is None and not output.encoding and output.codes is not None:
                reference[name] = output.codes
            if other and self._same_format and decode_differently(output, other):
                self._rescaled.add(name)
                if known_scale_factor:
                    other = _rescaled(other, 1 / known_scale_factor, output)
            differing, in_lsb = self._count(self._outputs.setdefault(name, {}), output, other)
            count += differing
            if differing and not in_lsb:
                self._without_lsb.add(name)
        if count:
            self.differing.add(self._comparison.samples, expected, actual)
        self._comparison.add(sample, reference, {name: t.real for name, t in actual.items()})
        return count

    def add_layers(self, expected: Sequence[Traced], actual: Mapping[str, Traced]) -> None:
        differing = []
        for position, layer in enumerate(expected):
            if layer.name not in actual and not self._same_format:
                continue
            self._layers.add(layer.name)
            # A board's output is the same array as its last layer, and has been counted.
            figures = {} if layer.name in self._outputs and not self._same_format else self._inner
            count, in_lsb = self._count(figures, layer, actual.get(layer.name))
            if count:
                differing.append(position)
            if count and not in_lsb:
                figures["without_codes"] = figures.get("without_codes", 0) + count
        if differing and (self._earliest is None or differing[0] < self._earliest[0]):
            self.explain(expected, list(actual.values()), differing[0])

    def explain(
        self, expected: Sequence[Traced], actual: Sequence[Traced], position: int = 0
    ) -> None:
        """Describes the first layer that differs in one sample's traces. Nothing is counted."""
        if mismatch := first_mismatch(expected, actual, self._graph()):
            self._earliest = position, mismatch

    def _count(self, figures: Metrics, expected: Traced, actual: Traced | None) -> tuple[int, bool]:
        """Adds to `figures`. Returns how many values differ, and whether they have an LSB."""
        stored = expected.real if expected.codes is None else expected.codes
        a, b, in_lsb = stored, None, stored.dtype.kind in "iu"
        if actual and self._same_format:
            b = actual.real if expected.codes is None else actual.codes
            if b is not None and b.shape == a.shape and decode_differently(expected, actual):
                a, b, in_lsb = comparable(expected, actual)
                if np.array_equal(a, b) and actual.encoding:  # it may not give those values
                    a, b, in_lsb = comparable(expected, replace(actual, values=None))
                if np.array_equal(a, b):  # the same real values, but stored as other integers
                    a, b = stored, actual.codes
        elif actual:
            a, b, in_lsb = comparable(expected, actual)
            if a.shape == b.shape and expected.values is not None and actual.values is not None:
                # Equal floats match, even where both lie between two levels.
                b = np.where(expected.values == actual.values, a, b)
        count, largest, off_grid = count_mismatches(a, b)
        figures["mismatches"] = figures.get("mismatches", 0) + count
        if figures is self._inner:
            self._values[""] += max(a.size, count)
        elif figures is self._outputs.get(expected.name):
            self._values[expected.name] += max(a.size, count)
        if in_lsb:
            lsb = math.ceil(min(largest, _BEYOND_ANY_BUDGET))
            figures["max_lsb"] = max(figures.get("max_lsb", 0), lsb)
            if off_grid:
                figures["off_grid"] = figures.get("off_grid", 0) + off_grid
        return count, in_lsb

    def measurement(self) -> Measurement:
        findings = self._comparison.findings()
        for finding in findings:
            if finding.code == "output-constant":  # both sides had the same data and model
                finding.hint = (
                    f"check that the {self._sides[1]} reads its input buffer, and writes that "
                    "output's buffer before it is read"
                )
        outputs = self._comparison.figures()
        for name, counts in self._outputs.items():
            outputs[name] |= counts
            if name in self._without_lsb:  # that of its other samples would be too low
                outputs[name].pop("max_lsb", None)
        findings += [
            Finding(
                code="scale-mismatch",
                message=f"output '{name}' is dequantized with another scale or zero point than in "
                f"the {self._sides[0]} (SQNR {outputs[name]['sqnr_db']:.1f} dB)",
                hint="check the quantization parameters that the binary records for it"
                if outputs[name]["mismatches"]
                else "this is a known bug of the vendor's simulator; the integers are identical",
            )
            for name in sorted(self._rescaled)
        ]
        metrics = worst_of({**outputs, "": self._inner}) | {"layers_compared": len(self._layers)}
        if off_grid := sum(figures.get("off_grid", 0) for figures in outputs.values()):
            metrics["off_grid"] = off_grid
        mismatch = self._earliest[1] if self._earliest else None
        causes = []
        if swapped := self.differing.swapped():
            findings.append(swapped)
        elif mismatch is None:
            causes = list(islice(self.differing.causes(self._graph), _MOST_CAUSES))
        return Measurement(
            mismatch_causes=causes,
            compared=list(self._sides),
            samples=self._comparison.samples,
            evidence="independent",
            metrics=metrics,
            outputs=outputs,
            layers=self._inner,
            values_compared=dict(self._values),
            findings=findings,
            first_bad_layer=mismatch.layer if mismatch else None,
            mismatch=mismatch,
            output_digest=self._comparison.digest(),
        )


def is_scaled_by(factor: float, expected: Traced, actual: Traced) -> bool:
    """Whether the integers of `actual` stand for just this multiple of the expected values."""
    corrected = _rescaled(actual, 1 / factor, expected)
    return decode_differently(expected, actual) and not decode_differently(expected, corrected)


def _rescaled(tensor: Traced, factor: float, expected: Traced) -> Traced:
    encoding = tensor.encoding
    if encoding and encoding != expected.encoding:
        encoding = replace(encoding, scale=encoding.scale * factor)
    return replace(tensor, values=tensor.real * factor, encoding=encoding)
