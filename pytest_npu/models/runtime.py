"""onnxruntime, with settings that give the same result on every CPU."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from pytest_npu.tensors import Tensors

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

# This rewrite pads a MaxPool with -inf where the model asked for zeros.
_UNSOUND_REWRITES = ("Pad_Fusion",)


class OrtSession:
    def __init__(
        self,
        model: onnx.ModelProto | bytes,
        *,
        optimize: bool = True,
        without: Sequence[str] = (),
        settings: Mapping[str, str] | None = None,
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.log_severity_level = 4  # its errors reach us as exceptions
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        for name, value in (settings or {}).items():
            options.add_session_config_entry(name, value)
        self._session = onnxruntime.InferenceSession(
            model if isinstance(model, bytes) else model.SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=[*_UNSOUND_REWRITES, *without],
            enable_fallback=False,
        )
        self.inputs: list[str] = [value.name for value in self._session.get_inputs()]
        self.outputs: list[str] = [value.name for value in self._session.get_outputs()]

    def run(self, tensors: Tensors) -> Tensors:
        """Run the model. Tensors that it does not need are ignored."""
        feeds = {name: np.asarray(tensors[name], order="C") for name in self.inputs}
        return dict(zip(self.outputs, self._session.run(None, feeds), strict=True))


def refusal(error: Exception) -> str:
    """What onnxruntime said, without its status codes and C++ signatures."""
    text = " ".join(str(error).split())
    if text.startswith("[ONNXRuntimeError]"):
        text = text.split(" : ", 3)[-1]
    return text if len(text) <= 400 else f"{text[:150]} ... {text[-240:]}"
