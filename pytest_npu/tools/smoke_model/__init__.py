"""The smoke-test model: a tiny classifier that needs no training, and builds fast anywhere.

An image's class is its brightest channel. The second output, `contrast`, is the scores negated,
which reveals a toolchain that returns the outputs in another order.
"""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from pytest_npu.errors import missing_extra
from pytest_npu.models.graph import Graph, TensorType
from pytest_npu.tensors import Array, Tensors

SIZE, CLASSES, WIDTH = 16, 3, 6


def write_smoke_model(folder: Path, model_format: str, seed: int = 0) -> dict[str, Any]:
    """Write the model and its data, and return the keys of a case for them."""
    folder.mkdir(parents=True, exist_ok=True)
    if model_format == "onnx":
        model, axes = onnx_model(SIZE, seed, contrast=True).SerializeToString(), (0, 1, 2, 3)
    else:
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


def samples(count: int, size: int, seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % CLASSES
    images = rng.normal(0, 0.3, (count, CLASSES, size, size))
    images[np.arange(count), labels] += 1
    return images.astype(np.float32), labels


def weights(seed: int, noise: float = 0.03) -> Tensors:
    rng = np.random.default_rng(seed)
    conv = rng.normal(0, noise, (WIDTH, CLASSES, 3, 3))
    conv[np.arange(WIDTH), np.arange(WIDTH) % CLASSES, 1, 1] += 1
    arrays = {
        "conv.w": conv,
        "norm.scale": rng.uniform(0.9, 1.1, WIDTH),
        "norm.bias": rng.normal(0, 0.05, WIDTH),
        "norm.mean": rng.normal(0, 0.05, WIDTH),
        "norm.variance": rng.uniform(0.9, 1.1, WIDTH),
        "dense.w": np.tile(np.eye(CLASSES), 2) + rng.normal(0, noise, (CLASSES, WIDTH)),
        "dense.b": rng.normal(0, 0.02, CLASSES),
    }
    arrays["contrast.w"], arrays["contrast.b"] = -arrays["dense.w"], -arrays["dense.b"]
    return {name: value.astype(np.float32) for name, value in arrays.items()}


def onnx_model(size: int, seed: int, *, contrast: bool, noise: float = 0.03) -> ModelProto:
    constants = weights(seed, noise)
    norm = [name for name in constants if name.startswith("norm")]
    node = helper.make_node
    nodes = [
        node("Conv", ["image", "conv.w"], ["a"], "conv", kernel_shape=[3, 3], pads=[1] * 4),
        node("BatchNormalization", ["a", *norm], ["b"], "norm"),
        node("Relu", ["b"], ["c"], "relu"),
        node("AveragePool", ["c"], ["d"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        node("GlobalAveragePool", ["d"], ["e"], "mean"),
        node("Flatten", ["e"], ["f"], "flatten"),
        node("Gemm", ["f", "dense.w", "dense.b"], ["scores"], "dense", transB=1),
        node("Gemm", ["f", "contrast.w", "contrast.b"], ["contrast"], "negated", transB=1),
    ]
    outputs = ["scores", "contrast"] if contrast else ["scores"]
    types = dict.fromkeys(outputs, TensorType("float32", (1, CLASSES)))
    types["image"] = TensorType("float32", (1, CLASSES, size, size))
    graph = Graph(nodes, constants, ["image"], outputs, {"": 13}, types)
    graph.prune()
    return graph.to_model()


def tflite_model(size: int, seed: int) -> bytes:
    try:
        from pytest_npu.models.tflite.writer import TfliteWriter
    except ModuleNotFoundError:
        raise missing_extra("a TFLite model", "tflite") from None
    constants = weights(seed)
    constants["conv.w"] = constants["conv.w"].transpose(0, 2, 3, 1)
    shapes = {"image": (1, size, size, CLASSES), "c": (1, size, size, WIDTH), "e": (1, 1, 1, WIDTH)}
    writer = TfliteWriter(shapes | dict.fromkeys(("scores", "contrast"), (1, CLASSES)), constants)
    relu = {"strideW": 1, "strideH": 1, "fusedActivationFunction": 1}
    whole = {"strideW": 1, "strideH": 1, "filterWidth": size, "filterHeight": size, "padding": 1}
    writer.add("CONV_2D", "Conv2D", ["image", "conv.w", "norm.bias"], "c", **relu)
    writer.add("AVERAGE_POOL_2D", "Pool2D", ["c"], "e", **whole)
    writer.add("FULLY_CONNECTED", "FullyConnected", ["e", "dense.w", "dense.b"], "scores")
    writer.add("FULLY_CONNECTED", "FullyConnected", ["e", "contrast.w", "contrast.b"], "contrast")
    return writer.finish(["image"], ["scores", "contrast"])
