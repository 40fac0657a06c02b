"""The specimen as ONNX."""

from onnx import ModelProto, helper

from pytest_npu.models.graph import Graph, TensorType
from pytest_npu.tools.smoke_model.weights import CLASSES, weights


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
