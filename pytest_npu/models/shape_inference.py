"""Shape inference and constant folding, by running the graph once."""

import numpy as np
from onnx import NodeProto

from pytest_npu.models.graph import Graph, TensorType, all_nodes, reads, unused_name
from pytest_npu.models.runtime import OrtSession

_DATA_DEPENDENT = {"NonZero", "NonMaxSuppression", "Compress", "Unique", "Loop"}
# From this input on, an operator's inputs decide the shape of its output.
_FIRST_SHAPE_INPUT = {
    **dict.fromkeys(("ConstantOfShape", "Range", "If"), 0),
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Slice", "TopK", "Resize", "Upsample"), 1),
    **dict.fromkeys(("Pad", "Split", "Squeeze", "Unsqueeze", "OneHot", "ReduceSum"), 1),
    **dict.fromkeys(("ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"), 1),
}


def name_nodes(graph: Graph) -> None:
    """An unnamed node takes the name of its first output, and no name is used twice."""
    given = {node.name for node in graph.nodes}
    seen: set[str] = set()
    for node in graph.nodes:
        if not node.name or node.name in seen:
            first = next((name for name in node.output if name), node.op_type)
            node.name = unused_name(node.name or first, given)
            given.add(node.name)
        seen.add(node.name)


def infer_and_fold(graph: Graph) -> None:
    """Infer shapes and fold constants. Nodes with data-dependent shapes are moved to the end."""
    variable, shapeless = set(graph.inputs), set[str]()
    constant_nodes, static_nodes, dynamic_nodes = [], [], []
    for node in graph.nodes:
        if shapeless.intersection(reads(node)) or _has_dynamic_shape(node, variable):
            shapeless.update(node.output)
            variable.update(node.output)
            dynamic_nodes.append(node)
        elif _varies(node, variable):
            variable.update(node.output)
            static_nodes.append(node)
        else:
            constant_nodes.append(node)

    graph.types = {name: graph.types[name] for name in graph.inputs}
    probed = constant_nodes + static_nodes
    if names := [name for node in probed for name in node.output if name]:
        feeds = {
            name: np.full(known.shape, np.dtype(known.dtype).kind == "f", known.dtype)
            for name, known in graph.types.items()
        }
        values = OrtSession(graph.part(probed, names).to_model(), optimize=False).run(feeds)
        for name, value in values.items():
            if name in variable or name in graph.outputs:
                graph.types[name] = TensorType(value.dtype.name, value.shape)
            else:
                graph.constants[name] = value

    def is_output(node: NodeProto) -> bool:
        return any(name in graph.outputs for name in node.output)

    kept = {id(node) for node in (*static_nodes, *filter(is_output, constant_nodes))}
    graph.nodes = [node for node in graph.nodes if id(node) in kept] + dynamic_nodes
    graph.prune()
    for node in graph.nodes:
        if node.op_type == "Cast" and _keeps_type(graph, node):
            node.op_type = "Identity"
            del node.attribute[:]


def _keeps_type(graph: Graph, node: NodeProto) -> bool:
    known = graph.types.get(node.input[0])
    return known is not None and known == graph.types.get(node.output[0])


def _varies(node: NodeProto, variable: set[str]) -> bool:
    if node.op_type in ("Shape", "Size"):
        return False
    # DequantizeLinear stays, since it holds the scales of a quantized weight.
    unfoldable = node.op_type.startswith(("Random", "Bernoulli", "Multinomial", "Dequantize"))
    return unfoldable or bool(variable.intersection(reads(node)))


def _has_dynamic_shape(node: NodeProto, variable: set[str]) -> bool:
    if "Sequence" in node.op_type or "Optional" in node.op_type:
        return True
    if any(inner.op_type in _DATA_DEPENDENT for inner in all_nodes([node])):
        return bool(variable.intersection(reads(node)))
    first = _FIRST_SHAPE_INPUT.get(node.op_type, len(node.input))
    last = 2 if node.op_type in ("Pad", "OneHot") else None
    return bool(variable.intersection(node.input[first:last]))
