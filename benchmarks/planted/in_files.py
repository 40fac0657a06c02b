"""Faults in a project's files. Each edits the folder, and returns the layers that it damaged."""

import numpy as np
import onnx
import yaml
from onnx import helper, numpy_helper

from planted.in_graphs import constant, pick, set_constant

CASE, MODEL = "net.npu.yaml", "model.onnx"


def _edit_case(folder, edit):
    case = yaml.safe_load((folder / CASE).read_text())
    edit(case)
    (folder / CASE).write_text(yaml.safe_dump(case))


def untrained_weights(folder, rng):
    """PyTorch's initial values: uniform, within 1 / sqrt(fan-in)."""
    model = onnx.load(folder / MODEL)
    for node in model.graph.node:
        if node.op_type in ("Conv", "Gemm"):
            bound = constant(model, node.input[1])[0].size ** -0.5
            for name in node.input[1:]:
                set_constant(model, name, rng.uniform(-bound, bound, constant(model, name).shape))
    onnx.save(model, folder / MODEL)


def outlier_channel(folder, rng):
    """Multiplies one channel by 100, and divides the next layer's weights: float is unchanged."""
    model = onnx.load(folder / MODEL)
    nodes = model.graph.node

    def readers(node):
        return [other for other in nodes if node.output[0] in other.input]

    first, second = pick(
        rng,
        [
            (conv, readers(relu)[0])
            for conv in nodes
            for relu in readers(conv)
            if (conv.op_type, relu.op_type) == ("Conv", "Relu")
            and [node.op_type for node in readers(relu)] == ["Conv"]
        ],
    )
    weights, bias = (constant(model, name) for name in first.input[1:])
    gain = np.ones(len(bias))
    gain[rng.integers(len(bias))] = 100
    set_constant(model, first.input[1], weights * gain[:, None, None, None])
    set_constant(model, first.input[2], bias * gain)
    set_constant(model, second.input[1], constant(model, second.input[1]) / gain[:, None, None])
    onnx.save(model, folder / MODEL)
    return [first.name, second.name]


def boxes_beside_scores(folder, rng):
    """Gives YuNet one output, as YOLO has: box centres in pixels, and the scores."""
    model = onnx.load(folder / MODEL)
    cells = np.indices((40, 40))[::-1].reshape(2, -1).T
    corners = np.hstack([cells, np.zeros_like(cells)])[None]
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value, np.float32), name)
        for name, value in {"cells": corners, "stride": 8}.items()
    )
    model.graph.node.extend(
        [
            helper.make_node("Add", ["bbox_8", "cells"], ["in_cells"], "add_cells"),
            helper.make_node("Mul", ["in_cells", "stride"], ["in_pixels"], "to_pixels"),
            helper.make_node("Concat", ["in_pixels", "cls_8"], ["faces"], "join", axis=2),
        ]
    )
    del model.graph.output[:]
    model.graph.output.append(
        helper.make_tensor_value_info("faces", onnx.TensorProto.FLOAT, [1, 1600, 5])
    )
    onnx.save(model, folder / MODEL)
    return ["join"]


def other_colour_order(folder, rng):
    _edit_case(folder, lambda case: case["preprocess"].update(color="bgr"))


def no_normalization(folder, rng):
    def remove(case):
        for key in ("mean", "std"):
            case["preprocess"].pop(key, None)

    _edit_case(folder, remove)


def labels_from_one(folder, rng):
    data = dict(np.load(folder / "data.npz"))
    np.savez(folder / "data.npz", **data | {"labels": data["labels"] + 1})


def _calibrate_on(folder, images):
    np.save(folder / "calibration.npy", images)
    _edit_case(folder, lambda case: case["calibration"].update(data="calibration.npy"))


def noise_for_calibration(folder, rng):
    shape = np.load(folder / "data.npz")["images"].shape
    _calibrate_on(folder, rng.integers(0, 256, shape, np.uint8))


def bgr_for_calibration(folder, rng):
    _calibrate_on(folder, np.load(folder / "data.npz")["images"][..., ::-1])
