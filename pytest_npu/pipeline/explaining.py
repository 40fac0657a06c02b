"""Finds out why a stage failed, within a time limit. Nothing here can change the verdict."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from pytest_npu.compare.layers.suspects import layers_to_promote, suspects
from pytest_npu.pipeline import jobs
from pytest_npu.pipeline.cell_pipeline import CellPipeline
from pytest_npu.pipeline.job_runner import JobFailed
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.results import Finding, LayerAnalysis, LayerFigures, Slices, Stage, Widening

EXPLAIN_SECONDS = 120.0
_CONFIRMING_DB = 1.0

PipelineFactory = Callable[[Cell, float], CellPipeline]
"""Gives the pipeline of a cell, with a deadline on the monotonic clock."""


@dataclass(frozen=True)
class Effort:
    samples: int = 8
    runs: int = 60  # of the float model, to measure each layer's effect on the outputs


class Explainer:
    def __init__(self, cell: Cell, pipelines: PipelineFactory, seconds: float) -> None:
        self._cell, self._pipelines, self._deadline = cell, pipelines, time.monotonic() + seconds

    def _pipeline(self, cell: Cell) -> CellPipeline:
        return self._pipelines(cell, self._deadline)

    def layers(self, stage: Stage, effort: Effort, focus: Mapping[str, Slices]) -> LayerAnalysis:
        pipeline = self._pipeline(self._cell)
        try:
            ready = pipeline.prepare(stage)
            job = jobs.AnalyseLayers(
                built=ready.built,
                evaluation=ready.evaluation,
                samples=effort.samples,
                float_runs=effort.runs,
                focus=dict(focus),
            )
            analysis = pipeline.run(job, stage).result
        except JobFailed as failure:
            return LayerAnalysis(note=_why_missing("layer analysis", failure))
        for layer in analysis.layers:  # users cannot name the nodes that an importer adds
            layer.nodes = [
                name for name in dict.fromkeys(layer.nodes) if name in pipeline.node_names
            ]
        return analysis

    def find_cause(self, stage: Stage, analysis: LayerAnalysis) -> str | None:
        """Name the layer that causes the loss, and test that by building it in 16 bits."""
        causes = suspects(analysis.layers)
        analysis.suspects = [layer.name for layer in causes]
        if analysis.layers and not causes:
            analysis.note = (
                "no single layer causes most of the error: it is spread over many layers"
            )
        if not causes or stage != "quantize":
            return causes[0].name if causes else None
        if 16 not in self._cell.at.target.facts.activation_bits:
            analysis.note = f"not tried in 16 bits: {self._cell.at.target.name} has 8 bits only"
            return causes[0].name
        promoted = names_to_promote(layers_to_promote(analysis.layers, causes))
        as_it_is = self._cell.with_samples("quantize", analysis.samples)
        try:
            before, after = (
                self._pipeline(cell).measure("quantize")
                for cell in (as_it_is, as_it_is.with_16_bit_layers(promoted))
            )
        except JobFailed as failure:
            analysis.note = _why_missing("the trial with the suspected layers in 16 bits", failure)
            return causes[0].name
        gain = after.metrics["sqnr_db"] - before.metrics["sqnr_db"]
        analysis.widening = Widening(
            layers=promoted,
            sqnr_db_before=before.metrics["sqnr_db"],
            sqnr_db=after.metrics["sqnr_db"],
            confirms=gain >= _CONFIRMING_DB or bool(before.collapsed and not after.collapsed),
        )
        return causes[0].name

    def profile_findings(self, stage: Stage) -> list[Finding]:
        """What the target's profile does not allow, as a hint for an unclear failure."""
        target, pipeline = self._cell.at.target, self._pipeline(self._cell)
        if not target.facts.operators:
            return []
        try:
            return pipeline.run(
                jobs.CheckProfile(model=pipeline.model(), target=target), stage
            ).result
        except JobFailed:
            return []


def names_to_promote(layers: Collection[LayerFigures]) -> list[str]:
    return [
        layer.name if layer.name in layer.nodes else layer.nodes[0]
        for layer in layers
        if layer.nodes
    ]


def _why_missing(what: str, failure: JobFailed) -> str:
    if failure.finding.code == "timeout":
        return f"{what} ran out of time; `pytest-npu layers` has no such limit"
    return f"{what} failed: {failure.finding.message}"
