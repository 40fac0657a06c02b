"""The jobs behind one cell's stages, and what each depends on."""

from typing import Any

from pytest_npu.digests import digest_of
from pytest_npu.errors import InputError, suggest
from pytest_npu.fixedpoint.scheme import matches
from pytest_npu.pipeline.cache import Entry
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.protocol import JobKind, Order, SourceRun, Survey
from pytest_npu.pipeline.steps import StepFailed, Steps
from pytest_npu.results import Finding, Measurement, Stage
from pytest_npu.toolchains.contract import Build

DEFAULT_TIMEOUT = 1800.0
FEW_CALIBRATION_SAMPLES = 20
_WHERE_DATA_IS = {"data", "labels", "classes", "skip", "samples", "seed", "unlabelled"}


class Chain:
    """A stage gets whatever it needs, so no test depends on another having run."""

    def __init__(self, cell: Cell, steps: Steps, timeout: float | None) -> None:
        self._cell, self._steps, self._timeout = cell, steps, timeout
        self._settings = cell.variant.settings
        self._folders: dict[str, str] = {}
        self.artifacts: dict[Stage, str] = {}
        self.fingerprints: dict[str, str] = {}
        self.options: dict[str, Any] = {}
        self.findings: list[Finding] = []
        self.cached = False

    def measure(self, stage: Stage) -> Measurement:
        cell, settings = self._cell, self._settings
        preprocess = settings.preprocess and settings.preprocess.model_dump()
        model = self._survey("model", "convert", settings.model.model_dump())
        model_inputs = model.digest, settings.model.model_dump(exclude={"path"})
        evaluation = self._survey("evaluation", "convert", settings.evaluation.model_dump())
        source = self._obtain("source", "convert", (model_inputs, evaluation.digest, preprocess))

        fingerprint = cell.at.toolchain, cell.toolchain.fingerprint(), dict(cell.toolchain.settings)
        self.fingerprints["toolchain"] = digest_of(fingerprint)
        earlier: object = model_inputs
        for each in cell.toolchain.stages[: cell.toolchain.stages.index(stage) + 1]:
            options = self._options(each, SourceRun(**source.record))
            asked = None
            self.findings = []
            if each == "quantize":
                asked = [settings.quantization.model_dump(), list(settings.quantization.layers)]
                if settings.calibration:
                    data = self._survey("calibration", each, settings.calibration.model_dump())
                    earlier = earlier, data.digest, preprocess
                    self.findings += _calibration_findings(data, evaluation)
            target = cell.at.target.model_dump() if cell.toolchain.depends_on_target(each) else None
            inputs = each, earlier, fingerprint, target, options, asked, dict(cell.request.options)
            built = self._obtain("build", each, inputs)
            build = Build(**built.record)
            self.artifacts[each] = str(built.folder / build.artifact)
            self.options = options | self.options | build.options
            earlier = built.identity

        task = (
            settings.evaluation.model_dump(exclude=_WHERE_DATA_IS),
            settings.evaluation.effective_task,
        )
        samples = settings.stages[stage].samples if stage in settings.stages else None
        inputs_of_measure = earlier, source.identity, evaluation.labels_digest, task, samples
        entry = self._obtain("measure", stage, inputs_of_measure)
        self.cached = entry.cached
        measured = Measurement(**entry.record)
        measured.metrics |= build.metrics
        measured.findings = [*measured.findings, *build.findings, *self.findings]
        return measured

    def _options(self, stage: Stage, source: SourceRun) -> dict[str, Any]:
        try:
            for pattern in self._settings.quantization.layers if stage == "quantize" else ():
                if not any(matches(name, pattern) for name in source.node_names):
                    raise InputError(
                        f"no node matches '{pattern}'; {suggest(pattern, source.node_names)}",
                        key=("quantization", "layers", pattern),
                    )
            return self._cell.toolchain.options(stage, self._cell.request)
        except InputError as error:
            raise StepFailed(
                stage, Finding(code="bad-input", message=str(error)), error.key
            ) from None

    def _survey(self, kind: JobKind, stage: Stage, spec: dict[str, Any]) -> Survey:
        """Files may change between runs, so every run looks at them once."""
        entry = self._obtain(kind, stage, (str(self._cell.variant.folder), spec), lasting=False)
        survey = Survey(**entry.record)
        self.fingerprints[kind] = digest_of(survey.digest, survey.labels_digest)
        return survey

    def _obtain(self, kind: JobKind, stage: Stage, inputs: object, lasting: bool = True) -> Entry:
        cell, own = self._cell, self._settings.stages.get(stage)
        order = Order(
            kind=kind,
            stage=stage,
            case_folder=str(cell.variant.folder.absolute()),
            settings=self._settings,
            target=cell.at.target,
            toolchain=cell.at.toolchain,
            toolchain_settings=dict(cell.toolchain.settings),
            folders=self._folders,
            artifacts=self.artifacts,
        )
        timeout = self._timeout or (own and own.timeout) or DEFAULT_TIMEOUT
        entry = self._steps.obtain(order, inputs, timeout, lasting=lasting)
        self._folders[kind] = str(entry.folder)
        return entry


def _calibration_findings(calibration: Survey, evaluation: Survey) -> list[Finding]:
    findings = []
    distinct = set(calibration.sample_digests)
    if len(distinct) < FEW_CALIBRATION_SAMPLES:
        findings.append(
            Finding(
                code="calibration-small",
                message=f"calibration has {len(distinct)} distinct sample(s), so its ranges may be "
                "too narrow for other data",
                hint="Kneron asks for 100 or more, and TI's default is 20",
            )
        )
    if shared := sum(digest in distinct for digest in evaluation.sample_digests):
        findings.append(
            Finding(
                code="calibration-overlap",
                message=f"{shared} of {len(evaluation.sample_digests)} evaluation samples are also "
                "calibration samples, which flatters the figures",
                hint="evaluate on other data; `skip: N` leaves out the first N samples",
            )
        )
    return findings
