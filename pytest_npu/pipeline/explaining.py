"""Finds out why a stage failed, within a time limit. Nothing here can change the verdict."""

import json
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_npu.compare.layers.suspects import GOOD_DB, accounts_for, layers_to_promote, suspects
from pytest_npu.config.limits import resolve_severities
from pytest_npu.errors import format_list
from pytest_npu.pipeline import jobs
from pytest_npu.pipeline.cell_pipeline import CellPipeline
from pytest_npu.pipeline.job_runner import JobFailed
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.symptom import Symptom
from pytest_npu.results import (
    Finding,
    LayerAnalysis,
    LayerFigures,
    Measurement,
    Result,
    Slices,
    Stage,
    Widening,
)
from pytest_npu.results.findings import finding_kind

EXPLAIN_SECONDS = 120.0
_TRIAL_MACS = 5 * 10**10  # a fix is tried on as many samples as this much work allows
_MOST_TRIAL_SAMPLES = 1000
_HALF_THE_NOISE_DB = 3
_SAME_VALUES_DB = 15  # of sorted values; a few rows at the end of a selection may be others

PipelineFactory = Callable[[Cell, float], CellPipeline]
"""Gives the pipeline of a cell, with a deadline on the monotonic clock."""
Trial = Callable[[Cell, PipelineFactory], Result]
"""Tests `quantize` for a changed cell, with no explanation."""


@dataclass(frozen=True)
class Effort:
    samples: int = 8
    runs: int = 60  # of the float model, to measure each layer's effect on the outputs


class Explainer:
    def __init__(self, cell: Cell, pipelines: PipelineFactory, seconds: float) -> None:
        self._cell, self._pipelines, self._deadline = cell, pipelines, time.monotonic() + seconds

    def _pipeline(self, cell: Cell, deadline: float = math.inf) -> CellPipeline:
        return self._pipelines(cell, min(deadline, self._deadline))

    def explain(self, result: Result, measured: Measurement, effort: Effort, trial: Trial) -> None:
        """Add the layer analysis to a result, and the layer that causes its failure, if any."""
        symptom, scored = Symptom.of(result), self._cell.variant.settings.evaluation.output
        effort = replace(effort, samples=min(effort.samples, result.samples))
        focus, failed = symptom.focus(measured, scored), symptom.samples(measured)
        result.layer_analysis = analysis = self.layers(result.stage, effort, focus, failed)
        if not symptom or not analysis.layers:
            return
        causes = suspects(analysis.layers)
        if _starts_at_selection(symptom, analysis):
            result.findings += _reordered_rows(analysis, self._cell)
        elif doubt := _doubt(result, symptom, analysis, causes):
            analysis.note = doubt
        else:
            names = [causes[0].scale_from, *(layer.name for layer in causes)]
            analysis.suspects = list(dict.fromkeys(filter(None, names)))
            if result.stage == "quantize":
                # Any change wins back some samples that a task lost, so those get no preference.
                preferred = [] if symptom.is_by_task else failed[: effort.samples]
                chosen = _trial_samples(measured, analysis, preferred)
                self._try_16_bits(result, symptom, causes, chosen, trial)
        result.first_bad_layer = next(iter(analysis.suspects), None)

    def layers(
        self,
        stage: Stage,
        effort: Effort,
        focus: Mapping[str, Slices | None],
        failed_samples: Sequence[int] = (),
    ) -> LayerAnalysis:
        pipeline = self._pipeline(self._cell)
        try:
            ready = pipeline.prepare(stage)
            job = jobs.AnalyseLayers(
                built=ready.built,
                evaluation=ready.evaluation,
                samples=effort.samples,
                float_runs=effort.runs,
                focus=dict(focus),
                failed_samples=list(failed_samples),
            )
            analysis = pipeline.run(job, stage).result
        except JobFailed as failure:
            return LayerAnalysis(note=self._why_missing("layer analysis", stage, failure.finding))
        for layer in analysis.layers:  # users cannot name the nodes that an importer adds
            layer.nodes = [
                name for name in dict.fromkeys(layer.nodes) if name in pipeline.node_names
            ]
        return analysis

    def _try_16_bits(
        self,
        result: Result,
        symptom: Symptom,
        causes: list[LayerFigures],
        chosen: tuple[int, ...],
        trial: Trial,
    ) -> None:
        """Build the suspects in 16 bits, and measure what that does to the failure."""
        analysis, target = result.layer_analysis, self._cell.at.target
        assert analysis is not None
        if 16 not in target.facts.activation_bits:
            analysis.note = f"not tried in 16 bits: {target.name} has 8 bits only"
            return
        promoted = names_to_promote(layers_to_promote(analysis.layers, causes))
        if not promoted or all((layer.bits or 8) > 8 for layer in causes):
            return
        cell = replace(self._cell.changed(xfail=[]), only_samples=chosen)
        before = trial(cell, self._pipeline) if chosen else result
        after = trial(cell.with_16_bit_layers(promoted), self._pipeline)
        if unmeasured := [r.errors[0] for r in (before, after) if not r.compared]:
            what = "the trial with the suspected layers in 16 bits"
            analysis.note = self._why_missing(what, "quantize", unmeasured[0])
            return
        if not (symptom.regressed or symptom.shows_in(before)):
            analysis.note = (
                f"the trial in 16 bits has no result: its {before.samples} samples do not show "
                "the failure"
            )
            return
        left = Symptom.of(after)
        if chosen:  # the baseline is for all samples
            left = replace(left, regressed=[])
        analysis.widening = tried = Widening(
            layers=promoted,
            sqnr_db_before=before.metrics["sqnr_db"],
            sqnr_db=after.metrics["sqnr_db"],
            confirms=symptom.is_relieved(before, after),
            samples=after.samples,
            changes=symptom.changes(before, after),
            removed=symptom.removed(before, after),
            enough=None if chosen and symptom.regressed and not left else not left,
        )
        error_is_gone = tried.sqnr_db >= max(tried.sqnr_db_before + _HALF_THE_NOISE_DB, GOOD_DB)
        if error_is_gone and not (tried.confirms or symptom.output_checks or symptom.codes):
            names, analysis.suspects = format_list(analysis.suspects), []
            analysis.note = f"most of the noise is from {names}, but the failure remains without it"
        elif not (tried.confirms or symptom.checks or symptom.regressed) and all(
            (layer.impact_sqnr_db or 0) >= GOOD_DB for layer in causes
        ):
            analysis.suspects = []
            analysis.note = "no layer has a large error, and 16 bits for the worst do not help"

    def _why_missing(self, what: str, stage: Stage, finding: Finding) -> str:
        if finding.code != "timeout":
            return f"{what} failed: {finding.message}"
        command = self._cell.command("layers", *([] if stage == "quantize" else ["--stage", stage]))
        return f"{what} ran out of time" + (f"; `{command}` has no such limit" if command else "")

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


def is_tunable(result: Result) -> bool:
    """Whether it has errors, and all are of a kind that quantization options can remove."""
    return bool(result.errors) and all(finding_kind(f.code).tunable for f in result.errors)


def add_tune_hint(cell: Cell, result: Result) -> None:
    """Name the command that searches for options, where the errors are such that it would."""
    errors, command = result.errors, cell.command("tune")
    if not (is_tunable(result) and command and cell.variant.settings.calibration):
        return
    if Symptom.of(result) or any(finding.code != "limit-missed" for finding in errors):
        finding = min(errors, key=lambda error: bool(error.hint))
        hint = f"`{command}` searches for options that meet the budget"
        finding.hint = f"{finding.hint}. {hint}" if finding.hint else hint


def _trial_samples(
    measured: Measurement, analysis: LayerAnalysis, failed: list[int]
) -> tuple[int, ...]:
    """The samples that failed, and evenly spaced others. Empty if all can be afforded."""
    macs = max(sum(layer.macs for layer in analysis.layers), 1)
    affordable = max(min(_TRIAL_MACS // macs, _MOST_TRIAL_SAMPLES), Effort.samples, len(failed))
    used = measured.drawn or range(measured.samples)
    if len(used) <= affordable:
        return ()
    others = affordable - len(failed)
    return tuple(sorted({*failed, *(used[index * len(used) // others] for index in range(others))}))


def _starts_at_selection(symptom: Symptom, analysis: LayerAnalysis) -> bool:
    """Whether only selected rows miss their limits, while the tensors before them are good."""
    selection, checks, db = analysis.selection, symptom.output_checks, analysis.combined_sqnr_db
    if not (selection and checks and db is not None):
        return False
    bounds = [float(check.bound) for check in checks if check.limit.endswith("sqnr_db")]
    only_selected = all(check.subject in selection.outputs for check in checks)
    if not only_selected or db < max(bounds, default=GOOD_DB):
        return False
    analysis.note = (
        f"the error starts at or after {selection.node} ({selection.operator}): the tensors "
        f"before it have {db:.1f} dB"
    )
    return True


def _reordered_rows(analysis: LayerAnalysis, cell: Cell) -> list[Finding]:
    selection = analysis.selection
    if selection is None or (db := selection.sorted_sqnr_db or 0) < _SAME_VALUES_DB:
        return []
    if resolve_severities(cell.threshold_sources)["rows-reordered"] == "ignore":
        return []
    outputs = format_list(f"'{name}'" for name in selection.outputs)
    cut = json.dumps(selection.inputs, ensure_ascii=False)
    return [
        Finding(
            code="rows-reordered",
            severity="warning",
            node=selection.node,
            message=f"{selection.operator} puts rows with close scores in another order, which "
            f"SQNR counts as error; sorted, the values of {outputs} have {db:.1f} dB",
            hint=f"cut the model before it with `outputs: {cut}` under `model`, or judge it by a "
            "task metric, with `evaluation.decode` and `min_sqnr_db: null`",
        )
    ]


def _doubt(
    result: Result, symptom: Symptom, analysis: LayerAnalysis, causes: list[LayerFigures]
) -> str | None:
    """Why these layers cannot be named as the cause. None if they can."""
    if any(finding.code == "output-order" for finding in result.errors):
        return "no layer is named while the outputs are in another order"
    combined, measured = analysis.combined_sqnr_db, analysis.measured_sqnr_db
    if combined is None:
        return "the layers' impacts were not measured"
    if measured is None or (analysis.selection and combined < measured):
        measured = combined  # before the selection
    if combined > measured + _HALF_THE_NOISE_DB or not accounts_for(combined, measured):
        return (
            f"the traced layers do not explain the failure: all their errors together leave "
            f"{combined:.1f} dB at the output, and the untraced run has {measured:.1f} dB"
        )
    impacts = [layer.impact_sqnr_db for layer in causes if layer.impact_sqnr_db is not None]
    if not impacts or not accounts_for(min(impacts), measured):
        return "no single layer causes most of the error: it is spread over many layers"
    # The layer with most noise may always have had it, unless it alone is worse than the baseline.
    alone = result.metrics["sqnr_db"] + max(min(impacts) - measured, 0)
    stored = (result.baseline or {}).get("sqnr_db", math.inf)
    if not (symptom.checks or symptom.codes) and alone > stored - _HALF_THE_NOISE_DB:
        return "the change since the baseline is too small to show which layer changed"
    return None
