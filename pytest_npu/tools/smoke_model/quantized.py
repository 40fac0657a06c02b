"""A quantized model of one convolution, which shows whether a toolchain keeps its scales.

Its input scale rounds the samples to -1, 0 or 1. A scale from calibration is much finer, so the
outputs are then far from the source's. All scales are symmetric powers of two, which suit any NPU.
"""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from pytest_npu.models.graph import Graph, TensorType

_CHANNELS, _SIZE = 4, 8
_SCALES = {"x_int": 1.0, "weights": 2**-7, "bias": 2**-7, "y_int": 2**-6}
_CONSTANTS = {
    # Larger weights saturate in onnxruntime's int8 kernels on a CPU without VNNI.
    "weights": np.random.default_rng(0).integers(-63, 64, (_CHANNELS, _CHANNELS), np.int8),
    "bias": np.zeros(_CHANNELS, np.int32),
}


def write_quantized_model(folder: Path, model_format: str) -> dict[str, Any]:
    """Write the model and its data, and return the keys of a case for them."""
    folder.mkdir(parents=True, exist_ok=True)
    is_onnx = model_format == "onnx"
    shape = (1, _CHANNELS, _SIZE, _SIZE) if is_onnx else (1, _SIZE, _SIZE, _CHANNELS)
    model = folder / f"quantized.{model_format}"
    model.write_bytes(_onnx_model(shape) if is_onnx else _tflite_model(shape))
    samples = np.random.default_rng(1).uniform(-1, 1, (28, *shape[1:])).astype(np.float32)
    np.save(folder / "quantized_calibration.npy", samples[:24])
    np.save(folder / "quantized_test.npy", samples[24:])
    return {
        "model": model.name,
        "calibration": "quantized_calibration.npy",
        "evaluation": {"data": "quantized_test.npy"},
    }


def _onnx_model(shape: tuple[int, ...]) -> bytes:
    constants = _CONSTANTS | {"weights": _CONSTANTS["weights"][:, :, None, None]}
    for name, scale in _SCALES.items():
        constants[f"{name}.scale"] = np.array(scale, np.float32)
        constants[f"{name}.zero"] = np.array(0, np.int32 if name == "bias" else np.int8)

    def node(operator: str, source: str, result: str, encoded: str) -> Any:
        inputs = [source, f"{encoded}.scale", f"{encoded}.zero"]
        return helper.make_node(operator, inputs, [result], f"make_{result}")

    nodes = [
        node("QuantizeLinear", "x", "x_int", "x_int"),
        node("DequantizeLinear", "x_int", "a", "x_int"),
        node("DequantizeLinear", "weights", "w", "weights"),
        node("DequantizeLinear", "bias", "b", "bias"),
        helper.make_node("Conv", ["a", "w", "b"], ["c"], "conv", kernel_shape=[1, 1]),
        node("QuantizeLinear", "c", "y_int", "y_int"),
        node("DequantizeLinear", "y_int", "y", "y_int"),
    ]
    types = dict.fromkeys("xy", TensorType("float32", shape))
    graph = Graph(nodes, constants, ["x"], ["y"], {"": 13}, types)
    return bytes(graph.to_model().SerializeToString())


def _tflite_model(shape: tuple[int, ...]) -> bytes:
    from pytest_npu.models.tflite.writer import TfliteWriter

    constants = _CONSTANTS | {"weights": _CONSTANTS["weights"][:, None, None, :]}
    writer = TfliteWriter(dict.fromkeys(("x", "x_int", "y_int", "y"), shape), constants)
    for name, scale in _SCALES.items():
        writer.quantize(name, scale)
    writer.add("QUANTIZE", None, ["x"], "x_int")
    writer.add("CONV_2D", "Conv2D", ["x_int", "weights", "bias"], "y_int", strideW=1, strideH=1)
    writer.add("DEQUANTIZE", None, ["y_int"], "y")
    return writer.finish(["x"], ["y"])
