"""A job's inputs, each opened when it is first needed."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from pytest_npu.config.project import Project, load_project
from pytest_npu.data.dataset import Dataset, Sample
from pytest_npu.data.folders import locate
from pytest_npu.digests import digest_of
from pytest_npu.errors import FindingError
from pytest_npu.models.files import about_model, open_model
from pytest_npu.models.onnx_source import OnnxSource
from pytest_npu.models.source import Source
from pytest_npu.pipeline.jobs.sharing import shared_samples, shared_tensors
from pytest_npu.pipeline.protocol import Order
from pytest_npu.results import Stage
from pytest_npu.tensors import Tensors
from pytest_npu.toolchains.contract import Executor, Job, Request, Toolchain
from pytest_npu.toolchains.registry import load_toolchain


class Context:
    def __init__(self, order: Order, folder: Path) -> None:
        self.order, self.folder, self.settings = order, folder, order.settings
        self.case_folder = Path(order.case_folder)
        self.model_path = locate(self.case_folder, order.settings.model.path)

    @cached_property
    def source(self) -> Source:
        model = self.settings.model
        with about_model(self.model_path):
            return open_model(self.model_path, model.input_shapes, model.outputs)

    @property
    def model_format(self) -> str:
        return "onnx" if isinstance(self.source, OnnxSource) else "tflite"

    def run_source(self, sample: Sample) -> Tensors:
        source = self.source
        with about_model(self.model_path):
            return source.run(sample.inputs)

    def dataset(self, section: str) -> Dataset:
        store = Path(self.order.folders.get(section, self.folder)) / "from-hooks"
        return Dataset(getattr(self.settings, section), section, self.case_folder, store)

    @cached_property
    def evaluation(self) -> Dataset:
        return self.dataset("evaluation")

    def samples(self, count: int | None = None) -> Iterator[Sample]:
        return self._samples("evaluation", count)

    def _calibration_inputs(self) -> Iterator[Tensors]:
        return (sample.inputs for sample in self._samples("calibration", None))

    def _samples(self, section: str, count: int | None) -> Iterator[Sample]:
        def decode(count: int | None) -> Iterator[Sample]:
            dataset = self.evaluation if section == "evaluation" else self.dataset(section)
            return dataset.samples(self.source.inputs, self.settings.preprocess, count)

        path = self.settings.preprocess and self._shared_path(section, None, ".samples")
        return shared_samples(path, count, decode) if path else decode(count)

    def _once(self, key: object, compute: Callable[[], Tensors]) -> Tensors:
        path = self._shared_path("calibration", key, ".tensors")
        return shared_tensors(path, compute) if path else compute()

    def _shared_path(self, section: str, key: object, suffix: str) -> Path | None:
        """None with a hook: each job must run it, to learn which files its result depends on."""
        preprocess, folders = self.settings.preprocess, self.order.folders
        if preprocess and preprocess.hook:
            return None
        name = digest_of(
            key, folders["model"], folders[section], preprocess and preprocess.model_dump()
        )
        return Path(self.order.shared_folder, name[:32] + suffix)

    @cached_property
    def project(self) -> Project:
        return load_project(Path(self.order.root))

    @cached_property
    def toolchain(self) -> Toolchain:
        return load_toolchain(self.order.toolchain, self.project)

    @cached_property
    def job(self) -> Job:
        order, settings = self.order, self.settings
        options = settings.options.get(order.toolchain, {})
        return Job(
            request=Request(order.toolchain, order.target, settings.quantization, options),
            folder=self.folder,
            artifacts={stage: Path(path) for stage, path in order.artifacts.items()},
            fingerprint=order.fingerprint,
            once=self._once,
            source=lambda: self.source,
            calibration=self._calibration_inputs if "calibration" in order.folders else None,
        )

    @property
    def last_artifact(self) -> Path:
        return self.job.artifacts[self.toolchain.stages[-1]]

    def last_executor(self) -> tuple[Stage, Executor]:
        """What a board is compared with."""
        for stage in reversed(self.toolchain.stages):
            if executor := self.toolchain.executor(stage, self.job):
                return stage, executor
        raise FindingError("toolchain-error", "the toolchain runs nothing to compare a board with")
