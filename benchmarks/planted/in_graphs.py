"""Faults of a converter. Each edits the ONNX model, and returns the nodes that it damaged."""

import numpy as np
from onnx import helper, numpy_helper


def pick(rng, candidates):
    return candidates[rng.integers(len(candidates))]


def _initializer(model, name):
    return next(tensor for tensor in model.graph.initializer if tensor.name == name)


def constant(model, name):
    return numpy_helper.to_array(_initializer(model, name))


def set_constant(model, name, value):
    _initializer(model, name).CopyFrom(numpy_helper.from_array(value.astype(np.float32), name))


def _nodes(model, *operators):
    return [node for node in model.graph.node if node.op_type in operators]


def _attribute(node, name):
    return next(attribute for attribute in node.attribute if attribute.name == name)


def padding_on_other_side(model, rng):
    uneven = [n for n in _nodes(model, "Conv") if list(_attribute(n, "pads").ints) == [0, 0, 1, 1]]
    node = pick(rng, uneven)
    _attribute(node, "pads").ints[:] = [1, 1, 0, 0]
    return [node.name]


def bias_not_scaled(model, rng):
    """The bias lacks a batch normalization's gain, taken as 0.8 to 1.25 for each channel."""
    node = pick(rng, _nodes(model, "Conv"))
    bias = constant(model, node.input[2])
    set_constant(model, node.input[2], bias / rng.uniform(0.8, 1.25, bias.shape))
    return [node.name]


def flatten_in_other_order(model, rng):
    """The dense layer of the MNIST CNN expects its 16×4×4 input with the channels last."""
    (node,) = _nodes(model, "MatMul", "Gemm")
    weights = constant(model, node.input[1])
    moved = weights.reshape(16, 4, 4, 10).transpose(1, 2, 0, 3)
    set_constant(model, node.input[1], moved.reshape(weights.shape))
    return [node.name]


def activation_dropped(model, rng):
    node = pick(rng, _nodes(model, "Relu"))
    node.op_type = "Identity"
    return [node.name]


def other_interpolation(model, rng):
    node = pick(rng, _nodes(model, "Resize"))
    _attribute(node, "mode").CopyFrom(helper.make_attribute("mode", "linear"))
    return [node.name]


def outputs_reordered(model, rng):
    """Two of YuNet's outputs, of one shape, take each other's names."""
    other = {"cls_8": "obj_8", "obj_8": "cls_8"}
    for node in model.graph.node:
        node.output[:] = [other.get(name, name) for name in node.output]
