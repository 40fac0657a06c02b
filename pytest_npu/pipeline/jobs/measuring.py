"""Runs a stage's artifact beside what it must agree with."""

import os
import re
from itertools import repeat
from pathlib import Path

import onnx

from pytest_npu.compare.output_checks import OutputChecks
from pytest_npu.compare.outputs import Comparison, worst_of
from pytest_npu.data.hooks import files_read_by_hooks
from pytest_npu.digests import digest_of
from pytest_npu.errors import FindingError, blame
from pytest_npu.judge.intervals import drop_intervals
from pytest_npu.models.graph import Graph
from pytest_npu.models.parameters import lost_parameters, read_parameters
from pytest_npu.pipeline.jobs.context import Context
from pytest_npu.pipeline.jobs.exactness import against_reference
from pytest_npu.pipeline.jobs.inputs import stored_outputs
from pytest_npu.pipeline.jobs.pairing import paired
from pytest_npu.pipeline.protocol import EXACTNESS_SAMPLES
from pytest_npu.results import Finding, Flip, Interval, Measurement
from pytest_npu.tasks import Scorer, scorers_for
from pytest_npu.tensors import Tensors
from pytest_npu.toolchains.contract import Executor


def measure(context: Context) -> Measurement:
    stage, count = context.order.stage, context.order.arguments["samples"]
    executor = context.toolchain.executor(stage, context.job)
    if executor is None:
        if stage != "compile":
            raise FindingError("toolchain-error", f"the toolchain cannot run what {stage} built")
        return Measurement(compared=[], samples=0, evidence="build-only")
    if stage == "compile":
        measured = against_reference(context, executor, count or EXACTNESS_SAMPLES)
    else:
        measured = _against_source(context, executor, count)
    if stage == "convert" and context.source.parameters():
        _add_parameter_survival(context, measured)
    read = sorted(seen for path, seen in files_read_by_hooks().items() if Path(path).is_file())
    measured.hooks_digest = digest_of(read) if read else None
    return measured


def _against_source(context: Context, executor: Executor, count: int | None) -> Measurement:
    stage, dataset = context.order.stage, context.evaluation
    sides = "source", "converted" if stage == "convert" else "quantized"
    comparison, checks = Comparison(*sides, digested=stage == "quantize"), OutputChecks()
    scorers = scorers_for(context.settings.evaluation, dataset.labels, context.case_folder)
    labels = dataset.labels.read(dataset.indices[:count]) if dataset.labels else repeat(None)
    stored = stored_outputs(context)
    for sample, outputs in paired(executor.run, context.samples(count)):
        reference = next(stored, None) or context.run_source(sample)
        comparison.add(sample.name, reference, outputs.values)
        checks.add(reference, outputs.values, outputs.encodings)
        with blame("evaluation", "labels"):
            label = next(labels)
        if not _can_be_scored(context, reference, outputs.values):
            scorers = []  # the comparison has a finding for it, and no task limit can then pass
        for scorer in scorers:
            scorer.add(sample, reference, outputs.values, label)

    findings = checks.findings() + comparison.findings() + executor.findings()
    metrics = worst_of(comparison.figures())
    intervals: dict[str, Interval] = {}
    for scorer in scorers:
        metrics |= scorer.metrics()
        intervals |= drop_intervals(
            metrics, comparison.samples, scorer.counted(), scorer.resampled()
        )
        if stage == "quantize" and (evidence := scorer.at_chance()):
            findings.append(
                Finding(
                    code="reference-at-chance",
                    message=f"the source model itself scores nothing: {evidence}",
                    hint="check `preprocess` (scale, mean, color) and the order of the labels",
                )
            )
    return Measurement(
        compared=list(sides),
        samples=comparison.samples,
        evidence=executor.evidence,
        metrics=metrics,
        intervals=intervals,
        flipped=_flipped(scorers, context.case_folder),
        outputs=comparison.figures(),
        findings=findings,
        collapsed=checks.collapsed(),
        scatter=comparison.scatter() if stage == "quantize" else {},
        output_digest=comparison.digest(),
        labelled=any(name in metrics for name in ("top1", "map", "miou")),
    )


def _flipped(scorers: list[Scorer], case_folder: Path) -> list[Flip]:
    """By the case's task, which comes last, or else by a metric of its own."""
    flips = scorers[-1].flips.listed() if scorers else []
    for flip in flips:
        if named := re.fullmatch(r"(sample \d+ of )?(/.*)", flip.sample, re.DOTALL):
            flip.sample = (named[1] or "") + os.path.relpath(named[2], case_folder)
        flip.sample = flip.sample.encode(errors="backslashreplace").decode()  # as JSON needs
    return flips


def _can_be_scored(context: Context, reference: Tensors, tested: Tensors) -> bool:
    """Only a detector's outputs may differ in shape, as they do after its own NMS."""
    if reference.keys() != tested.keys():
        return False
    same_shapes = all(tested[name].shape == value.shape for name, value in reference.items())
    return same_shapes or context.settings.evaluation.effective_task == "detection"


def _add_parameter_survival(context: Context, measured: Measurement) -> None:
    trained = context.source.parameters()
    converted = Graph.from_model(onnx.load(context.toolchain.imported_model(context.job)))
    lost = lost_parameters(trained, read_parameters(converted))
    measured.source_is_quantized = True
    measured.layers = {"mismatches": len(lost)}
    measured.metrics |= {"mismatches": len(lost), "layers_compared": len(trained)}
    measured.first_bad_layer = next(iter(lost), None)
