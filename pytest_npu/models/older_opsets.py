"""Converts a graph to an older opset, for a toolchain that does not support the model's."""

import numpy as np
import onnx
from onnx import NodeProto, helper

from pytest_npu.errors import InputError
from pytest_npu.models.graph import Graph, attribute, set_attribute

# For an operator, the opset at which an attribute became its second input.
_BECAME_INPUT = {
    **dict.fromkeys(("Squeeze", "Unsqueeze", "ReduceSum"), (13, "axes")),
    **dict.fromkeys(("ReduceMax", "ReduceMin", "ReduceMean", "ReduceL2"), (18, "axes")),
    "Split": (13, "split"),
}


def lower_opset(graph: Graph, newest: int) -> None:
    """Rewrite the graph for opset `newest`. onnx's version converter can downgrade very little."""
    written = graph.opsets[""]
    if written <= newest:
        return
    old_nodes, graph.nodes = graph.nodes, []
    for node in old_nodes:
        graph.nodes += [node] if node.domain else _lowered(graph, node, written, newest)
    graph.opsets[""] = newest
    graph.prune()
    try:
        onnx.checker.check_model(graph.to_model())
    except onnx.checker.ValidationError as error:
        raise InputError(
            f"the toolchain reads opsets up to {newest}, in which the model (opset "
            f"{written}) cannot be written: {' '.join(str(error).split()):.200}",
            key=("model",),
        ) from None


def _lowered(graph: Graph, node: NodeProto, written: int, newest: int) -> list[NodeProto]:
    for name, declared in onnx.defs.get_schema(node.op_type, written).attributes.items():
        is_default = declared.default_value.type and any(
            entry.name == name
            and helper.get_attribute_value(entry)
            == helper.get_attribute_value(declared.default_value)
            for entry in node.attribute
        )
        if is_default and name not in _attributes(node.op_type, newest):
            set_attribute(node, name, None)
    since, name = _BECAME_INPUT.get(node.op_type, (0, ""))
    if newest < since <= written and (values := graph.constant(node, 1)) is not None:
        set_attribute(node, name, values.tolist())
        del node.input[1:]
    if newest < 13 and node.op_type == "Resize":
        node.input.extend([""] * (3 - len(node.input)))
        for index in (1, 2):
            if not node.input[index]:
                node.input[index] = graph.add_constant("empty", np.zeros(0, np.float32))
    if newest < 13 and node.op_type in ("Softmax", "LogSoftmax"):
        return _over_last_axis(graph, node)
    return [node]


def _attributes(operator: str, opset: int) -> list[str]:
    if not onnx.defs.has(operator, opset):
        return []
    return list(onnx.defs.get_schema(operator, opset).attributes)


def _over_last_axis(graph: Graph, node: NodeProto) -> list[NodeProto]:
    """Move a Softmax's axis to the end. Before opset 13, it flattened all axes from `axis` on."""
    order = list(range(len(graph.shape(node.input[0]))))
    axis, last = order[attribute(node, "axis", -1)], order[-1]
    set_attribute(node, "axis", last)
    if axis == last:
        return [node]
    order[axis], order[last] = last, axis
    source, result = node.input[0], node.output[0]
    before, after = node.input[0], node.output[0] = f"{result}_before", f"{result}_after"
    return [
        helper.make_node("Transpose", [source], [before], before, perm=order),
        node,
        helper.make_node("Transpose", [after], [result], after, perm=order),
    ]
