"""The host half of a toolchain for an imaginary chip: the smallest that conforms."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pytest_npu.toolchains import (
    Build,
    DriverRun,
    Executor,
    InputError,
    Job,
    KnownMessage,
    OnnxRun,
    Request,
    VendorToolchain,
    convert_to_onnx,
)


class Toy(VendorToolchain):
    note = "an example"
    driver = Path(__file__).with_name("driver.py")
    install_line = "Install onnx and onnxruntime in the interpreter that npu.yaml gives `toy`."
    known_messages = (KnownMessage("TOY-E17", "the chip has no room for the model", fatal=True),)

    def options(self, stage: str, request: Request) -> dict[str, Any]:
        for name in request.options:
            raise InputError(f"toy has no option '{name}'", key=("options", "toy", name))
        if stage == "convert":
            return {}
        for name in type(request.quantization).model_fields.keys() - {"weight_bits"}:
            request.choice(name, [None])
        return {"bits": request.choice("weight_bits", [8, 4])}

    def build(self, stage: str, job: Job) -> Build:
        if stage == "convert":
            return convert_to_onnx(job)
        earlier = job.artifacts["convert" if stage == "quantize" else "quantize"]
        options = self.options(stage, job.request)
        with self.call(job, stage, options, files={"in.onnx": earlier}) as done:
            done.keep("out", job.folder / stage)
            return Build(artifact=stage, metrics=done.reply)

    def executor(self, stage: str, job: Job) -> Executor | None:
        if stage == "convert":
            return OnnxRun(job.artifacts[stage])
        if stage == "quantize":
            return DriverRun(self, job, {}, {"in.onnx": job.artifacts[stage]})
        return None  # only the chip can run its binary
