"""Small networks with a known weak spot."""

import numpy as np
import onnx
from onnx import helper

from pytest_npu.models.graph import Graph, TensorType
from pytest_npu.models.shape_inference import infer_and_fold

CASE = "model: {0}.onnx\ncalibration: calibration.npy\nevaluation: test.npy\n"


def save(project, name, nodes, constants, more=""):
    constants = {key: np.float32(value) for key, value in constants.items()}
    types = {"x": TensorType("float32", (1, 8, 12, 12))}
    graph = Graph(nodes, constants, ["x"], [nodes[-1].output[0]], {"": 13}, types)
    infer_and_fold(graph)
    onnx.save(graph.to_model(), project.root / f"{name}.onnx")
    data = np.random.default_rng(0).uniform(-1, 1, (48, 8, 12, 12)).astype(np.float32)
    np.save(project.root / "calibration.npy", data[:32])
    np.save(project.root / "test.npy", data[32:])
    return project.write(f"{name}.npu.yaml", CASE.format(name) + more)


def chain(project, name, weak, more=""):
    """Six convolutions. One gives a channel 300 times the others, and the next undoes that."""
    rng, nodes, constants, x = np.random.default_rng(1), [], {}, "x"
    for index in range(6):
        weights = np.eye(8) + rng.normal(0, 0.1, (8, 8))
        if index == weak:
            weights[0] *= 300
        elif index - 1 == weak:
            weights[:, 0] = 0
        constants[f"w{index}"] = weights[..., None, None]
        nodes.append(helper.make_node("Conv", [x, f"w{index}"], [f"c{index}"], f"conv{index}"))
        nodes.append(helper.make_node("Relu", [f"c{index}"], [x := f"r{index}"], f"relu{index}"))
    return save(project, name, nodes, constants, more)


def boxes_and_scores(project, name):
    rng, node = np.random.default_rng(2), helper.make_node
    constants = {"wb": rng.normal(0, 100, (4, 8, 1, 1)), "ws": rng.normal(0, 1, (2, 8, 1, 1))}
    nodes = [
        node("Conv", ["x", "wb"], ["b"], "boxes"),
        node("Conv", ["x", "ws"], ["l"], "logits"),
        node("Sigmoid", ["l"], ["s"], "scores"),
        node("Concat", ["b", "s"], ["y"], "join", axis=1),
    ]
    return save(project, name, nodes, constants)
