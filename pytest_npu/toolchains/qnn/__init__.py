"""Qualcomm's HTP, through onnxruntime-qnn and the x86 simulator in its wheel."""

from pathlib import Path
from typing import Any

from pytest_npu.process.logs import KnownMessage
from pytest_npu.results import Stage
from pytest_npu.toolchains.contract import Build, Executor, Job, Request
from pytest_npu.toolchains.float_model import OnnxRun, convert_to_onnx
from pytest_npu.toolchains.qnn.options import (
    check_names,
    is_float16,
    provider_options,
    quantizer_options,
)
from pytest_npu.toolchains.vendor import VendorToolchain


class Qnn(VendorToolchain):
    note = "Qualcomm's HTP simulator, which runs both the quantized model and its context binary"
    driver = Path(__file__).with_name("driver.py")
    install_line = (
        "In a clone of pytest-npu, run: pip install '.[qnn]'. Or install onnxruntime-qnn and onnx "
        "elsewhere, and write in npu.yaml: toolchains: {qnn: {python: PATH/bin/python}}"
    )
    known_messages = (
        KnownMessage(
            r"Invalid HTP architecture|(Invalid|Unrecognized) soc_model",
            "the provider does not know this chip, and would build for its default one",
            fatal=True,
        ),
        KnownMessage(
            r"Invalid (HTP graph finalization|vtcm_mb|value (entered )?for)|Ignoring malformed"
            r"|(performance mode|context priority: .*) not valid",
            "the provider ignores this value; correct it under `options.qnn`",
            fatal=True,
        ),
        KnownMessage(
            r"QNN SetupBackend failed",
            "the HTP backend did not start, so everything would run on the CPU",
            fatal=True,
        ),
        KnownMessage(
            r"Failed to finalize QNN graph",
            "the HTP compiler rejected a graph that the provider had accepted",
        ),
        KnownMessage(
            r"backendValidateOpConfig\(\) failed",
            "this chip's HTP does not support the node with these types or attributes",
        ),
        KnownMessage(r"GLIBC_[\d.]+' not found", "the wheel needs glibc 2.35 or later"),
    )

    def options(self, stage: Stage, request: Request) -> dict[str, Any]:
        check_names(request)
        if stage == "convert":
            return {}
        provider, quantizer = provider_options(request), quantizer_options(request)
        if stage == "compile":
            return dict(provider)
        if is_float16(request):
            return {"precision": "float16", **provider}
        layers = dict(request.quantization.layers)
        return {"precision": "integer", **quantizer, "layers": layers, **provider}

    def depends_on_target(self, stage: Stage) -> bool:
        return stage != "convert"

    # The imports below load onnx, which only child processes may do.

    def build(self, stage: Stage, job: Job) -> Build:
        from pytest_npu.toolchains.qnn.stages import compile_context, quantize

        if stage == "convert":
            return convert_to_onnx(job)
        return quantize(self, job) if stage == "quantize" else compile_context(self, job)

    def executor(self, stage: Stage, job: Job) -> Executor:
        from pytest_npu.toolchains.qnn.stages import QuantizedRun, context_run

        if stage == "convert":
            return OnnxRun(job.artifacts[stage])
        return QuantizedRun(self, job) if stage == "quantize" else context_run(self, job)
