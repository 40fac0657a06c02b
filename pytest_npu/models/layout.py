"""Removes a channels-last model's layout transposes from its graph, as vendors' importers do."""

from dataclasses import replace

from onnx import NodeProto

from pytest_npu.models.graph import Graph, attribute

Axes = dict[str, list[int]]
QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")


def strip_layout_transposes(graph: Graph) -> dict[str, Axes]:
    """Remove the transposes at `inputs` and `outputs`, and return them for the caller to apply."""
    axes = {"inputs": _strip_inputs(graph), "outputs": _strip_outputs(graph)}
    _bypass_no_op_transposes(graph)
    return axes


def _strip_inputs(graph: Graph) -> Axes:
    axes = {}
    for name in graph.inputs:
        consumers, chain = graph.consumers(), [name]
        while len(users := consumers[chain[-1]]) == 1 and _is_inserted(
            graph, users[0], *QUANTIZERS
        ):
            chain.append(users[0].output[0])
        if len(users) == 1 and _is_inserted(graph, users[0], "Transpose"):
            result = users[0].output[0]
            if not {*chain, result}.intersection(graph.outputs):
                axes[name] = attribute(users[0], "perm")
                graph.nodes.remove(users[0])
                for tensor in chain:
                    graph.types[tensor] = replace(graph.types[tensor], shape=graph.shape(result))
                rename(graph, result, chain[-1])
    return axes


def _strip_outputs(graph: Graph) -> Axes:
    axes = {}
    for name in graph.outputs:
        node = producer(graph, name)
        if node and _is_inserted(graph, node, "Transpose") and not graph.consumers()[name]:
            source = node.input[0]
            if source not in graph.inputs and source not in graph.outputs:
                axes[name] = attribute(node, "perm")
                graph.nodes.remove(node)
                graph.types[name] = replace(graph.types[name], shape=graph.shape(source))
                rename(graph, source, name)
    return axes


def _bypass_no_op_transposes(graph: Graph) -> None:
    """Skip a Transpose before a Reshape if it moves only axes of size 1, as after a global pool."""
    consumers = graph.consumers()
    for node in graph.nodes:
        if node.op_type == "Transpose" and node.input[0] in graph.types:
            shape = graph.shape(node.input[0])
            order = [a for a in attribute(node, "perm", range(len(shape))[::-1]) if shape[a] > 1]
            if order != sorted(order):
                continue
            for user in consumers[node.output[0]]:
                sizes = graph.constant(user, 1)
                if user.op_type == "Reshape" and sizes is not None and sizes.all():
                    user.input[0] = node.input[0]
    graph.prune()


def _is_inserted(graph: Graph, node: NodeProto, *operators: str) -> bool:
    return node.op_type in operators and node.name in graph.inserted


def producer(graph: Graph, tensor: str) -> NodeProto | None:
    return next((node for node in graph.nodes if tensor in node.output), None)


def rename(graph: Graph, old: str, new: str) -> None:
    for node in graph.nodes:
        for names in (node.input, node.output):
            if old in names:
                names[:] = [new if name == old else name for name in names]
