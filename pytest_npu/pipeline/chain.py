"""The jobs behind one cell's stages, and what each depends on."""

import math
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

from pytest_npu.compare.data_checks import calibration_findings, range_findings
from pytest_npu.config.schema import WHERE_DATA_IS
from pytest_npu.digests import digest_of, path_digest, tree_digest
from pytest_npu.errors import InputError, suggest
from pytest_npu.fixedpoint.scheme import matches
from pytest_npu.pipeline.cache import Entry
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.protocol import LOG_FILE, InputRanges, JobKind, Order, SourceRun, Survey
from pytest_npu.pipeline.steps import StepFailed, Steps
from pytest_npu.results import Finding, Measurement, Stage
from pytest_npu.toolchains.contract import Build

DEFAULT_TIMEOUT = 1800.0


class Chain:
    """A stage gets whatever it needs, so no test depends on another having run."""

    def __init__(
        self,
        cell: Cell,
        steps: Steps,
        timeout: float | None,
        deadline: float = math.inf,
        *,
        wait: bool = True,
    ) -> None:
        """`timeout` is for each job, and `deadline`, on the monotonic clock, for them all.

        Unless it may `wait`, a job that another process has in hand raises Busy.
        """
        self.cell, self._steps, self._timeout, self._deadline = cell, steps, timeout, deadline
        self._wait = wait
        self.node_names: set[str] = set()
        self._settings = cell.variant.settings
        self._preprocess = self._settings.preprocess and self._settings.preprocess.model_dump()
        self._software = (
            cell.toolchain.fingerprint(cell.at.target) if cell.secrets else cell.fingerprint
        )
        self._folders: dict[str, str] = {}
        self.artifacts: dict[Stage, str] = {}
        self.fingerprints: dict[str, str] = {}
        self.options: dict[str, Any] = {}
        self.cached = False
        self.built = Build(artifact="")
        """Of the last stage built, with the findings about its data."""
        self.identity: object = None
        """Stands for that stage's artifact and the evaluation data, in the inputs of later jobs."""

    def build(self, stage: Stage) -> None:
        """This stage's artifact, and all before it."""
        first = self.cell.toolchain.stages[0]
        model, evaluation = self._model_inputs(), self.survey("evaluation", first)
        source = self.obtain("source", first, (model, evaluation.digest, self._preprocess))
        ran = SourceRun(**source.record)
        self.node_names = set(ran.node_names)
        artifact = self.build_artifacts(stage, ran)
        self.identity = artifact, source.identity, evaluation.labels_digest

    def _model_inputs(self) -> object:
        model = self.survey("model", self.cell.toolchain.stages[0])
        return model.digest, self._settings.model.model_dump(exclude={"path"})

    def build_artifacts(self, stage: Stage, ran: SourceRun | None = None) -> object:
        """Returns what stands for the last. Without the source's run, it only fills the cache."""
        cell, settings, toolchain = self.cell, self._settings, self.cell.toolchain
        model_inputs, preprocess = self._model_inputs(), self._preprocess
        evaluation = self.survey("evaluation", toolchain.stages[0])
        software = cell.at.toolchain, self._software
        self.fingerprints["toolchain"] = digest_of(software)
        setup = software, dict(toolchain.settings), _module_digest(type(toolchain).__module__)
        earlier: object = model_inputs
        for each in toolchain.stages[: toolchain.stages.index(stage) + 1]:
            options = self._options(each, ran)
            self.options |= {k: v for k, v in options.items() if k not in self.built.options}
            asked, about_data = None, []
            if each == "quantize":
                asked = [settings.quantization.model_dump(), list(settings.quantization.layers)]
                if settings.calibration:
                    data = self.survey("calibration", each)
                    earlier = earlier, data.digest, preprocess
                    seen = self.obtain("ranges", each, (model_inputs, data.digest, preprocess))
                    seen_ranges = InputRanges(**seen.record).ranges
                    about_data = [
                        *calibration_findings(data.sample_digests, evaluation.sample_digests),
                        *(range_findings(seen_ranges, ran.ranges) if ran else ()),
                    ]
            target = cell.at.target.model_dump() if toolchain.depends_on_target(each) else None
            inputs = each, earlier, setup, target, options, asked, dict(cell.request.options)
            entry = self.obtain("build", each, inputs)
            self.built = Build(**entry.record)
            self.built.findings += about_data
            self.artifacts[each] = str(entry.folder / self.built.artifact)
            self.options |= self.built.options
            # By its bytes too: built again from the same inputs, it may come out otherwise.
            earlier = entry.identity, {n: d for n, d in entry.digests.items() if n != LOG_FILE}
        artifact = entry.digests.get(self.built.artifact)
        self.fingerprints["artifact"] = artifact or tree_digest(Path(self.artifacts[stage]))
        if self.built.behaviour:
            return stage, self.built.behaviour, setup, dict(cell.request.options)
        return earlier

    def measure(self, stage: Stage) -> Measurement:
        self.build(stage)
        evaluation = self._settings.evaluation
        task = evaluation.model_dump(exclude=WHERE_DATA_IS), evaluation.effective_task
        samples = self.cell.stage_settings(stage).samples
        entry = self.obtain("measure", stage, (self.identity, task), {"samples": samples})
        self.cached = entry.cached
        measured = Measurement(**entry.record)
        measured.metrics |= self.built.metrics
        measured.findings = [*measured.findings, *self.built.findings]
        return measured

    def obtain(
        self,
        kind: JobKind,
        stage: Stage,
        inputs: object,
        arguments: dict[str, Any] | None = None,
        *,
        lasting: bool = True,
    ) -> Entry:
        """A job's result depends on `inputs` and `arguments`; the job is given the second."""
        cell = self.cell
        order = Order(
            kind=kind,
            stage=stage,
            arguments=arguments or {},
            root=str(cell.toolchain.root.absolute()),
            case_folder=str(cell.variant.folder.absolute()),
            settings=self._settings,
            target=cell.at.target,
            toolchain=cell.at.toolchain,
            fingerprint=self._software,
            folders=self._folders,
            artifacts=self.artifacts,
            shared_folder=str(self._steps.shared_folder),
        )
        timeout = self._timeout or cell.stage_settings(stage).timeout or DEFAULT_TIMEOUT
        timeout = max(min(timeout, self._deadline - time.monotonic()), 0)
        entry = self._steps.obtain(
            order, (inputs, arguments), timeout, cell.secrets, lasting=lasting, wait=self._wait
        )
        self._folders[kind] = str(entry.folder)
        return entry

    def _options(self, stage: Stage, source: SourceRun | None) -> dict[str, Any]:
        try:
            if source:
                self._check_fit(stage, source)
            return self.cell.toolchain.options(stage, self.cell.request)
        except InputError as error:
            raise StepFailed(
                stage, Finding(code="bad-input", message=str(error)), error.key
            ) from None

    def _check_fit(self, stage: Stage, source: SourceRun) -> None:
        toolchain = self.cell.toolchain
        if source.format not in toolchain.formats:
            raise InputError(
                f"{toolchain.name} takes {' and '.join(toolchain.formats)} models, and this "
                f"one is {source.format}",
                key=("model",),
            )
        for pattern in self._settings.quantization.layers if stage == "quantize" else ():
            if not any(matches(name, pattern) for name in source.node_names):
                raise InputError(
                    f"no node matches '{pattern}'; {suggest(pattern, source.node_names)}",
                    key=("quantization", "layers", pattern),
                )

    def survey(self, kind: JobKind, stage: Stage) -> Survey:
        """Files may change between runs, so every run looks at them once."""
        spec = getattr(self._settings, kind).model_dump()
        entry = self.obtain(kind, stage, (str(self.cell.variant.folder), spec), lasting=False)
        survey = Survey(**entry.record)
        self.fingerprints[kind] = digest_of(survey.digest, survey.labels_digest)
        return survey


@cache
def _module_digest(name: str) -> str:
    """A toolchain in another package may be edited without a new version."""
    return path_digest(Path(sys.modules[name].__file__ or ""))
