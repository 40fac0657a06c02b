"""Finds outputs whose rows are chosen by TopK, NMS or a threshold.

The smallest error before such a node can put the rows in another order, so the SQNR of these
outputs says nothing about the layer that made the error.
"""

from collections.abc import Collection

from onnx import NodeProto

from pytest_npu.models.graph import Graph
from pytest_npu.results import Selection

_SELECTING = {"TopK", "NonMaxSuppression", "NonZero", "Compress"}


def selection_of(graph: Graph, outputs: Collection[str]) -> Selection | None:
    """Those of these outputs that depend on a selection, and the tensors that it starts from."""
    chosen_by: dict[str, NodeProto] = {}
    for node in graph.nodes:
        if earlier := [chosen_by[name] for name in graph.variables(node) if name in chosen_by]:
            chosen_by |= dict.fromkeys(node.output, earlier[0])
        elif node.op_type in _SELECTING:
            chosen_by[node.output[-1]] = node  # TopK's values are sorted, so their order is stable
    selected = [name for name in outputs if name in chosen_by]
    if not selected:
        return None

    def is_unselected_float(name: str) -> bool:
        known = graph.types.get(name)
        return name not in chosen_by and known is not None and known.dtype == "float32"

    wanted = dict.fromkeys(selected)
    for node in reversed(graph.nodes):
        if any(name in wanted and not is_unselected_float(name) for name in node.output):
            wanted |= dict.fromkeys(graph.variables(node))
    inputs, node = [*filter(is_unselected_float, wanted)], chosen_by[selected[0]]
    if not inputs:
        return None
    return Selection(node=node.name, operator=node.op_type, outputs=selected, inputs=inputs)
