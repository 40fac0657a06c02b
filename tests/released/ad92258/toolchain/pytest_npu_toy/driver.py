"""Runs in the vendor's interpreter. Here onnx and onnxruntime play the vendor's packages."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Any

from pytest_npu.toolchains.driver_kit import Call, serve


def version(call: Call) -> dict[str, Any]:
    import onnx

    return {"version": onnx.__version__}


def quantize(call: Call) -> None:
    import onnx
    from onnx import numpy_helper

    model = onnx.load("in.onnx")
    for tensor in model.graph.initializer:
        weights = numpy_helper.to_array(tensor)
        if weights.dtype.kind == "f" and weights.any():
            step = abs(weights).max() / (2 ** (call.arguments["bits"] - 1) - 1)
            rounded = ((weights / step).round() * step).astype(weights.dtype)
            tensor.CopyFrom(numpy_helper.from_array(rounded, tensor.name))
    Path("out").write_bytes(model.SerializeToString())


def compile_binary(call: Call) -> dict[str, Any]:
    Path("out").write_bytes(zlib.compress(Path("in.onnx").read_bytes()))
    return {"cpu_nodes": 0}


def run(call: Call) -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession("in.onnx")
    for sample in call.samples():
        for output, values in zip(session.get_outputs(), session.run(None, sample)):
            call.add_tensor(output.name, values)
        call.end_sample()


if __name__ == "__main__":
    serve({"version": version, "quantize": quantize, "compile": compile_binary, "run": run})
