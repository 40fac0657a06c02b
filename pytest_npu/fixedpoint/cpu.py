"""Runs the nodes that stay in float, for both executors."""

import numpy as np

from pytest_npu.errors import FindingError
from pytest_npu.fixedpoint.program import Op
from pytest_npu.models.runtime import OrtSession
from pytest_npu.tensors import Tensors


class CpuNodes:
    def __init__(self, op: Op) -> None:
        self._op = op
        self._session = OrtSession(op.arrays["onnx"].astype(np.uint8).tobytes())

    def run(self, tensors: Tensors) -> Tensors:
        op = self._op
        feeds = {n: tensors[t] for n, t in zip(op.attrs["input_names"], op.inputs, strict=True)}
        results = dict(zip(op.outputs, self._session.run(feeds).values(), strict=True))
        for name in op.attrs["quantized_later"]:
            if np.isnan(results[name]).any():
                raise FindingError(
                    "output-non-finite",
                    f"'{name}' is computed in float from quantized values, and contains NaN",
                    "a small value may have been quantized to zero; "
                    "try 16 bits for the layers before it",
                )
        return results
