"""Replaces control flow and sequences by plain nodes, where constant folding allows it."""

from collections.abc import Iterable

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from pytest_npu.models.graph import Graph, attribute, subgraphs, unused_name
from pytest_npu.tensors import Array


def unroll(graph: Graph) -> bool:
    """Unroll one level, after `infer_and_fold`. If it returns True, run that again."""
    producers = {name: node for node in graph.nodes for name in node.output}
    taken = {*producers, *graph.inputs, *graph.constants}
    old_nodes, graph.nodes, changed = graph.nodes, [], False
    for node in old_nodes:
        plain = None
        if node.op_type == "If" and (condition := graph.constant(node, 0)) is not None:
            plain = _branch(graph, node, bool(condition.item()), taken)
        elif node.op_type == "SequenceAt" and node.input[0] in producers:
            plain = _element(graph, node, producers[node.input[0]])
        graph.nodes += plain or [node]
        changed |= bool(plain)
    graph.prune()
    return changed


def _branch(graph: Graph, node: NodeProto, condition: bool, taken: set[str]) -> list[NodeProto]:
    body = attribute(node, "then_branch" if condition else "else_branch")
    own = [*(t.name for t in body.initializer), *(n for inner in body.node for n in inner.output)]
    names = {}
    for name in filter(None, own):
        names[name] = unused_name(name, taken)
        taken.add(names[name])
    graph.constants |= {names[t.name]: numpy_helper.to_array(t) for t in body.initializer}
    _rename(body.node, names)
    results = [
        helper.make_node("Identity", [names.get(inner.name, inner.name)], [outer])
        for inner, outer in zip(body.output, node.output, strict=True)
    ]
    return [*body.node, *results]


def _rename(nodes: Iterable[NodeProto], names: dict[str, str]) -> None:
    for node in nodes:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for body in subgraphs(node):
            _rename(body.node, names)


def _element(graph: Graph, node: NodeProto, maker: NodeProto) -> list[NodeProto] | None:
    position = graph.constant(node, 1)
    if position is None or maker.op_type != "SplitToSequence":
        return None
    x, axis, split = maker.input[0], attribute(maker, "axis", 0), graph.constant(maker, 1)
    if x not in graph.types or graph.variables(maker) != [x]:
        return None
    length, index = graph.shape(x)[axis], int(position.item())
    operands: list[Array]
    if split is None and not attribute(maker, "keepdims", 1):
        op_type, attrs, operands = "Gather", {"axis": axis}, [np.array(index % length)]
    else:
        sizes = np.array(1) if split is None else split
        ends = np.cumsum(sizes if sizes.ndim else [sizes] * -(-length // int(sizes)))
        starts = [0, *ends[:-1]]
        op_type, attrs = "Slice", {}
        operands = [np.array([n], np.int64) for n in (starts[index], ends[index], axis)]
    names = [graph.add_constant(f"{node.name}.position", value) for value in operands]
    return [helper.make_node(op_type, [x, *names], node.output, node.name, **attrs)]
