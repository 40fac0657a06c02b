"""A classifier small enough to take through every stage in a blink, and right by construction."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

CLASSES = 3


def samples(count, seed):
    """An image's class is its brightest channel."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % CLASSES
    images = rng.normal(0, 0.3, (count, CLASSES, 8, 8))
    images[np.arange(count), labels] += 1
    return images.astype(np.float32), labels


def classifier(seed=0, noise=0.03):
    rng = np.random.default_rng(seed)
    conv = rng.normal(0, noise, (6, CLASSES, 3, 3))
    conv[np.arange(6), np.arange(6) % CLASSES, 1, 1] += 1
    constants = {
        "conv.w": conv,
        "norm.scale": rng.uniform(0.9, 1.1, 6),
        "norm.bias": rng.normal(0, 0.05, 6),
        "norm.mean": rng.normal(0, 0.05, 6),
        "norm.variance": rng.uniform(0.9, 1.1, 6),
        "dense.w": np.tile(np.eye(CLASSES), 2) + rng.normal(0, noise, (CLASSES, 6)),
        "dense.b": rng.normal(0, 0.02, CLASSES),
    }
    norm = [name for name in constants if name.startswith("norm")]
    node = helper.make_node
    nodes = [
        node("Conv", ["image", "conv.w"], ["a"], "conv", pads=[1] * 4),
        node("BatchNormalization", ["a", *norm], ["b"], "norm"),
        node("Relu", ["b"], ["c"], "relu"),
        node("AveragePool", ["c"], ["d"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        node("GlobalAveragePool", ["d"], ["e"], "mean"),
        node("Flatten", ["e"], ["f"], "flatten"),
        node("Gemm", ["f", "dense.w", "dense.b"], ["scores"], "dense", transB=1),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, CLASSES, 8, 8])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, CLASSES])],
        [numpy_helper.from_array(v.astype(np.float32), name) for name, v in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
