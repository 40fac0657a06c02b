"""Holds the compiled binary against the fixed-point reference, integer by integer."""

from pytest_npu.compare.mismatch import first_mismatch
from pytest_npu.compare.outputs import CodeTally, Comparison, worst_of
from pytest_npu.data.dataset import Sample
from pytest_npu.data.hooks import hooks_digest
from pytest_npu.errors import FindingError
from pytest_npu.pipeline.job import Workspace
from pytest_npu.pipeline.jobs import CompareWithReference
from pytest_npu.pipeline.jobs.explaining import float_graph
from pytest_npu.pipeline.jobs.opening import Execution
from pytest_npu.pipeline.jobs.pairing import paired
from pytest_npu.results import Finding, Measurement, Metrics, Mismatch
from pytest_npu.tensors import Traced
from pytest_npu.toolchains.contract import Executor

_SAME_SCALE_DB = 60


class _InnerLayers:
    def __init__(self) -> None:
        self.tally = CodeTally()
        self.compared = 0
        self.first: tuple[int, Sample] | None = None  # the earliest layer that differs, and where

    def add(self, sample: Sample, expected: list[Traced], found: list[Traced]) -> None:
        codes = {layer.name: layer.codes for layer in found}
        self.compared = len(expected)
        for index, layer in enumerate(expected):
            differs = layer.codes is not None and self.tally.add(layer.codes, codes.get(layer.name))
            if differs and (self.first is None or index < self.first[0]):
                self.first = index, sample


def compare_with_reference(job: CompareWithReference, workspace: Workspace) -> Measurement:
    """A vendor's verdict comes from the untraced run, since tracing can change fusion."""
    execution, count = Execution(job, workspace), job.samples
    if (emulator := execution.executor()) is None:
        return Measurement(compared=[], samples=0, evidence="build-only")
    both = reference, _ = execution.toolchain.reference(execution.job), emulator
    comparison, inner = Comparison("reference", "emulator", digested=True), _InnerLayers()
    tallies: dict[str, CodeTally] = {}
    differing: Sample | None = None
    runs = (paired(executor.run, execution.samples(count)) for executor in both)
    for (sample, expected), (_, found) in zip(*runs, strict=True):
        comparison.add(sample.name, expected.values, found.values)
        for name, values in expected.values.items():
            pair = (
                (expected.codes[name], found.codes.get(name))
                if name in expected.codes
                else (values, found.values.get(name))
            )
            if tallies.setdefault(name, CodeTally()).add(*pair):
                differing = differing or sample
        if reference.trace_is_faithful and emulator.trace_is_faithful:
            inner.add(sample, *(next(executor.trace([sample.inputs])) for executor in both))

    findings = comparison.findings() + emulator.findings()
    outputs = comparison.figures()
    for name, tally in tallies.items():
        outputs[name] |= tally.figures()
    findings += _scale_findings(outputs)
    layer_figures = inner.tally.figures() if inner.compared else {}
    witness = inner.first[1] if inner.first else differing
    mismatch = _explained(execution, both, witness) if witness else None
    return Measurement(
        compared=["reference", "emulator"],
        samples=comparison.samples,
        evidence=emulator.evidence,
        metrics=worst_of({**outputs, "": layer_figures}) | {"layers_compared": inner.compared},
        outputs=outputs,
        layers=layer_figures,
        findings=findings,
        first_bad_layer=mismatch.layer if mismatch else None,
        mismatch=mismatch,
        output_digest=comparison.digest(),
        hooks_digest=hooks_digest(),
    )


def _scale_findings(outputs: dict[str, Metrics]) -> list[Finding]:
    return [
        Finding(
            code="scale-mismatch",
            message=f"output '{name}' has the reference's codes, but they decode to other values "
            f"({figures['sqnr_db']:.1f} dB)",
            hint="the binary may record a wrong scale; decode its codes with the reference's",
        )
        for name, figures in outputs.items()
        if figures.get("mismatches") == 0 and figures["sqnr_db"] < _SAME_SCALE_DB
    ]


def _explained(
    execution: Execution, both: tuple[Executor, Executor], sample: Sample
) -> Mismatch | None:
    if not all(executor.can_trace for executor in both):
        return None
    try:
        (expected,), (found,) = (executor.trace([sample.inputs]) for executor in both)
    except FindingError:
        return None  # the verdict stands without it
    return first_mismatch(expected, found, float_graph(execution.source))
