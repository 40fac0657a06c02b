"""A job's inputs, each opened when it is first needed."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from pytest_npu.cases.project import Project, load_project
from pytest_npu.data.dataset import Dataset, Sample
from pytest_npu.data.folders import locate
from pytest_npu.models.files import about_model, open_model
from pytest_npu.models.onnx_source import OnnxSource
from pytest_npu.models.source import Source
from pytest_npu.pipeline.protocol import Order
from pytest_npu.tensors import Tensors
from pytest_npu.toolchains.contract import Job, Request, Toolchain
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
        return self.evaluation.samples(self.source.inputs, self.settings.preprocess, count)

    def _calibration_inputs(self) -> Iterator[Tensors]:
        samples = self.dataset("calibration").samples(self.source.inputs, self.settings.preprocess)
        return (sample.inputs for sample in samples)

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
            source=lambda: self.source,
            calibration=self._calibration_inputs if "calibration" in order.folders else None,
        )
