"""Small networks with a known weak spot."""

import numpy as np
import onnx
from onnx import helper

from pytest_npu.models.graph import Graph, TensorType
from pytest_npu.models.shape_inference import infer_and_fold

CASE = "model: {0}.onnx\ncalibration: calibration.npy\nevaluation: test.npy\n"


def samples():
    """The first 32 calibrate, and the other 16 evaluate."""
    return np.random.default_rng(0).uniform(-1, 1, (48, 8, 12, 12)).astype(np.float32)


def save(project, name, nodes, constants, more="", data=None, outputs=None):
    constants = {k: v if k.startswith("int") else np.float32(v) for k, v in constants.items()}
    types = {"x": TensorType("float32", (1, 8, 12, 12))}
    graph = Graph(nodes, constants, ["x"], outputs or [nodes[-1].output[0]], {"": 13}, types)
    infer_and_fold(graph)
    onnx.save(graph.to_model(), project.root / f"{name}.onnx")
    data = samples() if data is None else data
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


def node(operator, inputs, name, **attributes):
    return helper.make_node(operator, inputs.split(), [name], name, **attributes)


def weights(outputs, spread=1.0):
    return np.random.default_rng(outputs).normal(0, spread, (outputs, 8, 1, 1))


def late_outlier(project, name):
    """Evaluation sample 12 alone saturates `spiky`. On the others, `coarse` has most noise."""
    data, coarse, last = samples(), weights(8, 0.3), weights(8, 0.3)
    data[:, :4] *= 0.05
    data[32 + 12, :4] = 0.9
    coarse[0] *= 4
    last[:, 0] = 0
    nodes = [
        node("Conv", "x sum", "spiky"),
        node("Conv", "x w", "coarse"),
        node("Conv", "coarse last", "mixed"),
        node("Add", "spiky mixed", "y"),
    ]
    first_four = np.tile(np.arange(8) < 4, (8, 1))[..., None, None]
    return save(project, name, nodes, {"sum": first_four, "w": coarse, "last": last}, data=data)


def two_heads(project, name, more):
    """`noisy` has the lower SQNR: it is a small slice of a tensor with a large range."""
    wide = weights(8)
    wide[0] *= 40
    nodes = [
        node("Conv", "x wide", "wide_conv"),
        node("Conv", "wide_conv pick", "noisy"),
        node("Conv", "x w", "fine"),
    ]
    constants = {"wide": wide, "pick": np.eye(8)[1:, :, None, None], "w": weights(4)}
    return save(project, name, nodes, constants, more, outputs=["noisy", "fine"])


def top_rows(project, name, weak=False):
    """The boxes of the 30 best of 144 scores. If `weak`, the boxes lose their precision first."""
    first, second = np.eye(8)[..., None, None], weights(4)
    first[0] *= 300 if weak else 1
    second[:, 0] = 0
    nodes = [
        node("Conv", "x first", "stem"),
        node("Conv", "stem second", "box_head"),
        node("Reshape", "box_head int_rows", "boxes"),
        node("Conv", "x w", "score_head"),
        node("Flatten", "score_head", "scores"),
        helper.make_node("TopK", ["scores", "int_k"], ["best", "index"], "topk"),
        node("Gather", "boxes index", "top_boxes", axis=1),
    ]
    constants = {"first": first, "second": second, "w": weights(1)}
    return save(
        project, name, nodes, constants | {"int_rows": np.array([4, 144]), "int_k": np.array([30])}
    )


def normalized(project, name):
    """One position is so large that the variance of the others is quantized to zero."""
    data = samples()
    data[:, :, 0, 0] *= 40
    data[:, 0, 1, 1] = 0  # 0 / 0 is NaN
    nodes = [
        node("Mul", "x x", "square"),
        node("Conv", "square mean", "variance"),
        node("Sqrt", "variance", "deviation"),
        node("Div", "x deviation", "normal"),
        node("Conv", "normal w", "y"),
    ]
    constants = {"mean": np.full((1, 8, 1, 1), 1 / 8), "w": weights(8)}
    return save(project, name, nodes, constants, data=data)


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
