"""A classifier small enough to take through any toolchain in a blink, and right by construction.

An image's class is its brightest channel. The second output, `contrast`, is the scores negated,
so that it shows if a toolchain hands its outputs back in another order.
"""

from pathlib import Path
from typing import Any

import numpy as np

from pytest_npu.errors import missing_extra
from pytest_npu.tools.smoke_model.onnx_form import onnx_model
from pytest_npu.tools.smoke_model.weights import samples

SIZE = 16


def write_smoke_model(folder: Path, model_format: str, seed: int = 0) -> dict[str, Any]:
    """Write the model and its data, and return the keys of a case for them."""
    folder.mkdir(parents=True, exist_ok=True)
    if model_format == "onnx":
        model, axes = onnx_model(SIZE, seed, contrast=True).SerializeToString(), (0, 1, 2, 3)
    else:
        try:
            from pytest_npu.tools.smoke_model.tflite_form import tflite_model
        except ModuleNotFoundError:
            raise missing_extra("a TFLite model", "tflite") from None
        model, axes = tflite_model(SIZE, seed), (0, 2, 3, 1)
    (folder / f"smoke.{model_format}").write_bytes(model)
    np.save(folder / "calibration.npy", samples(24, SIZE, seed=1)[0].transpose(axes).copy())
    images, labels = samples(9, SIZE, seed=2)
    np.savez(folder / "test.npz", x=images.transpose(axes).copy(), y=labels)
    return {
        "model": f"smoke.{model_format}",
        "calibration": "calibration.npy",
        "evaluation": {"data": "test.npz#x", "labels": "test.npz#y", "output": "scores"},
        "thresholds": {
            "quantize": {"min_sqnr_db": 20},
            "findings": {"budget-unresolvable": "ignore"},
        },
        "stages": {"compile": {"samples": 2}},
    }
