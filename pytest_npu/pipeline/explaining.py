"""Finds out why a stage failed, within a time limit. The verdict stands whatever happens here."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pytest_npu.compare.layers.suspects import suspects, widened_with
from pytest_npu.pipeline.chain import Chain
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.protocol import Findings
from pytest_npu.pipeline.steps import StepFailed, Steps
from pytest_npu.results import Finding, LayerAnalysis, LayerFigures, Slices, Stage, Widening

EXPLAIN_SECONDS = 120.0
_CONFIRMING_DB = 1.0


@dataclass(frozen=True)
class Effort:
    samples: int = 8
    runs: int = 60  # of the float model, for the layers' impacts


class Explainer:
    def __init__(self, cell: Cell, steps: Steps, seconds: float) -> None:
        self._cell, self._steps, self._deadline = cell, steps, time.monotonic() + seconds

    def _chain(self, cell: Cell) -> Chain:
        return Chain(cell, self._steps, None, self._deadline)

    def layers(self, stage: Stage, effort: Effort, focus: Mapping[str, Slices]) -> LayerAnalysis:
        chain = self._chain(self._cell)
        arguments = vars(effort) | {"focus": {n: each.model_dump() for n, each in focus.items()}}
        try:
            chain.build(stage)
            entry = chain.obtain("layers", stage, chain.identity, arguments)
        except StepFailed as failure:
            return LayerAnalysis(note=_excuse("layer analysis", failure))
        analysis = LayerAnalysis(**entry.record)
        for layer in analysis.layers:  # an importer's own nodes are not for users to name
            layer.nodes = [name for name in dict.fromkeys(layer.nodes) if name in chain.node_names]
        return analysis

    def accuse(self, stage: Stage, analysis: LayerAnalysis) -> str | None:
        """Name the cause, and try it: rebuild with the suspects in 16 bits, and measure."""
        found = suspects(analysis.layers)
        analysis.suspects = [layer.name for layer in found]
        if analysis.layers and not found:
            analysis.note = "no few layers are to blame: the error is spread over many"
        if not found or stage != "quantize":
            return found[0].name if found else None
        if 16 not in self._cell.at.target.facts.activation_bits:
            analysis.note = (
                f"not confirmed by widening: {self._cell.at.target.name} has 8 bits only"
            )
            return found[0].name
        widened = names_to_widen(widened_with(analysis.layers, found))
        narrow = self._cell.with_samples("quantize", analysis.samples)
        try:
            before, after = (
                self._chain(cell).measure("quantize") for cell in (narrow, narrow.widened(widened))
            )
        except StepFailed as failure:
            analysis.note = _excuse("widening the suspects", failure)
            return found[0].name
        gain = after.metrics["sqnr_db"] - before.metrics["sqnr_db"]
        analysis.widening = Widening(
            layers=widened,
            sqnr_db_before=before.metrics["sqnr_db"],
            sqnr_db=after.metrics["sqnr_db"],
            confirms=gain >= _CONFIRMING_DB or bool(before.collapsed and not after.collapsed),
        )
        return found[0].name

    def profile_findings(self, chain: Chain, stage: Stage) -> list[Finding]:
        """What the target's profile has against the model, to set beside an opaque failure."""
        if not self._cell.at.target.facts.operators:
            return []
        inputs = chain.fingerprints.get("model"), self._cell.variant.settings.model.model_dump()
        try:
            entry = self._chain(self._cell).obtain(
                "check", stage, (inputs, self._cell.at.target.model_dump())
            )
        except StepFailed:
            return []
        return Findings(**entry.record).findings


def names_to_widen(layers: Collection[LayerFigures]) -> list[str]:
    return [
        each.name if each.name in each.nodes else each.nodes[0] for each in layers if each.nodes
    ]


def _excuse(what: str, failure: StepFailed) -> str:
    if failure.finding.code == "timeout":
        return f"{what} ran out of time; `pytest-npu layers` has no such limit"
    return f"{what} failed: {failure.finding.message}"
