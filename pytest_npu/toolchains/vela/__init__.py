"""Arm's Ethos-U: litert-quantizer quantizes, TFLite Micro executes, and Vela compiles."""

from pathlib import Path
from typing import Any

from pytest_npu.digests import file_digest
from pytest_npu.process.logs import KnownMessage
from pytest_npu.results import Stage
from pytest_npu.toolchains.contract import Build, Executor, Job, Request
from pytest_npu.toolchains.vela.options import compiler_options, quantizer_options
from pytest_npu.toolchains.vendor import VendorToolchain

_SHIPPED_CONFIGS = "Arm/"


class Vela(VendorToolchain):
    note = "TFLite Micro runs the quantized model; Vela's output is not executed"
    formats = ("tflite",)
    driver = Path(__file__).with_name("driver.py")
    install_line = (
        "In a clone of pytest-npu, run: pip install '.[vela]'. Or install ethos-u-vela, "
        "litert-quantizer and tflite-micro elsewhere, and write in npu.yaml: "
        "toolchains: {vela: {python: PATH/bin/python}}"
    )
    known_messages = (
        KnownMessage(
            r"Didn't find op for builtin opcode|Failed to get registration",
            "TFLite Micro has no kernel for this operator; cut before it with `model.outputs`",
        ),
        KnownMessage(
            r"Hybrid models are not supported",
            "TFLite Micro cannot run an operator that has integer weights and float activations",
        ),
        KnownMessage(
            r"Node \S+ \(number \w+\) failed to (prepare|invoke)",
            "TFLite Micro's kernel does not support this operator's types or options",
        ),
        KnownMessage(
            r"error: argument --|Error: (Incorrect argument|Invalid configuration|Reading input)",
            "Vela refuses a value under `options.vela`",
        ),
    )

    def options(self, stage: Stage, request: Request) -> dict[str, Any]:
        compiler = compiler_options(request)
        if stage != "compile":
            return quantizer_options(request) if stage == "quantize" else {}
        if config := self._own_config(request):
            compiler["config_digest"] = file_digest(config)
        return compiler

    def _own_config(self, request: Request) -> Path | None:
        written = str(compiler_options(request).get("config", _SHIPPED_CONFIGS))
        if written.startswith(_SHIPPED_CONFIGS):
            return None
        if not (path := Path(self.path(written))).is_file():
            raise request.option_error("config", f"there is no file {path}")
        return path

    def depends_on_target(self, stage: Stage) -> bool:
        return stage == "compile"

    # The imports below load LiteRT, which only child processes may do.

    def build(self, stage: Stage, job: Job) -> Build:
        from pytest_npu.toolchains.vela import stages

        if stage == "compile":
            return stages.compile_model(self, job, self._own_config(job.request))
        return stages.convert(job) if stage == "convert" else stages.quantize(self, job)

    def executor(self, stage: Stage, job: Job) -> Executor | None:
        from pytest_npu.toolchains.vela.executors import LiteRtRun, MicroRun

        if stage == "compile":
            return None
        return LiteRtRun(job.artifacts[stage]) if stage == "convert" else MicroRun(self, job)

    def imported_model(self, job: Job) -> Path:
        from pytest_npu.models.tflite.source import TfliteSource

        graph = TfliteSource(job.artifacts["convert"], {}, None).graph()
        path = job.folder / "imported.onnx"
        path.write_bytes(graph.to_model().SerializeToString())
        return path
