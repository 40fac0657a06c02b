"""Rockchip's RKNN-Toolkit2."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_npu.devices.dump_files import Dump
from pytest_npu.process.logs import KnownMessage
from pytest_npu.results import Stage
from pytest_npu.toolchains.contract import Build, Executor, Job, Request
from pytest_npu.toolchains.float_model import OnnxRun, convert_to_onnx
from pytest_npu.toolchains.rknn.options import effective_options
from pytest_npu.toolchains.vendor import VendorToolchain


class Rknn(VendorToolchain):
    note = "runs Rockchip's simulator; nothing on the host can run the exported .rknn file"
    driver = Path(__file__).with_name("driver.py")
    install_line = (
        "It needs an interpreter of its own, with `pip install --no-deps rknn-toolkit2` and the "
        "libraries that tests/vendors/requirements/rknn.txt pins. In a clone of pytest-npu, "
        "`make .venvs/rknn/.ready` builds one. Then write in npu.yaml: "
        "`toolchains: {rknn: {python: CLONE/.venvs/rknn/bin/python}}`."
    )
    known_messages = (
        KnownMessage(r"No module named 'pkg_resources'", "the toolkit needs setuptools<81"),
        KnownMessage(r"'onnx' has no attribute 'mapping'", "the toolkit needs onnx<=1.18"),
        KnownMessage(r"FieldDescriptor.*'label'", "the toolkit needs protobuf<=4.25.4"),
        KnownMessage(
            r"not support do_quantization = False",
            "this chip needs the toolkit's own quantizer; set `prequantized: requantize`",
        ),
        # Lines that start with "E RKNN:" come from builds that succeed, too.
        KnownMessage(r"^E (?!RKNN:)\w+: (?!Traceback)", "the toolkit's error message"),
    )

    def options(self, stage: Stage, request: Request) -> dict[str, Any]:
        return effective_options(request) if stage == "quantize" else {}

    def depends_on_target(self, stage: Stage) -> bool:
        return stage != "convert"

    @classmethod
    def read_dumps(cls, folder: Path, related: Sequence[Path]) -> Dump | None:
        from pytest_npu.toolchains.rknn.dumps import find_dump

        return find_dump(folder)

    # The imports below load onnx, which only child processes may do.

    def build(self, stage: Stage, job: Job) -> Build:
        from pytest_npu.toolchains.rknn.stages import export, quantize

        if stage == "convert":
            return convert_to_onnx(job)
        return quantize(self, job) if stage == "quantize" else export(self, job)

    def executor(self, stage: Stage, job: Job) -> Executor | None:
        from pytest_npu.toolchains.rknn.stages import simulator

        if stage == "convert":
            return OnnxRun(job.artifacts[stage])
        return simulator(self, job) if stage == "quantize" else None
