"""Brings a graph to an operator set that the rest of the package and onnxruntime both read."""

from functools import cache

import onnx
from onnx import helper, version_converter

from pytest_npu.errors import InputError
from pytest_npu.models.graph import Graph, TensorType, attribute, set_attribute
from pytest_npu.models.runtime import Session

OLDEST_READ = 7
WORKING_OPSET = 13


def upgraded(graph: Graph) -> Graph:
    """The graph at opset 13 or later. Needs the graph's types."""
    opset = graph.opsets[""]
    if opset >= WORKING_OPSET:
        return graph
    old_resizes = [node for node in graph.nodes if node.op_type in ("Upsample", "Resize")]
    result = _converted(graph, WORKING_OPSET)
    producers = {name: node for node in result.nodes for name in node.output}
    for old in old_resizes if opset < 11 else []:
        # The converter leaves opset 11's defaults, which sample elsewhere than the old operators.
        node = producers[old.output[0]]
        set_attribute(node, "coordinate_transformation_mode", "asymmetric")
        set_attribute(node, "nearest_mode", "floor")
        if attribute(node, "mode") == "bilinear":
            set_attribute(node, "mode", "linear")
    names = {node.name for node in result.nodes}
    for old in graph.nodes:
        if old.name not in names and old.output[0] in producers:
            producers[old.output[0]].name = old.name
    return result


def runnable(graph: Graph) -> Graph:
    """The onnx package stamps new models with opsets that onnxruntime does not take yet."""
    opset = graph.opsets[""]
    if opset < OLDEST_READ:
        raise InputError(f"uses opset {opset}; export it again at opset {OLDEST_READ} or later")
    if opset <= WORKING_OPSET or opset <= (newest := _newest_runnable()):
        return graph
    standard = {node.op_type for node in graph.nodes if node.domain in ("", "ai.onnx")}
    if opset <= onnx.defs.onnx_opset_version() and all(
        onnx.defs.has(op) and onnx.defs.get_schema(op, opset).since_version <= newest
        for op in standard
    ):
        graph.opsets[""] = newest
        return graph
    return _converted(graph, newest)


def _converted(graph: Graph, opset: int) -> Graph:
    try:
        result = Graph.from_model(version_converter.convert_version(graph.to_model(), opset))
    except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as e:
        cause = str(e).rpartition("failed: ")[2]
        raise InputError(
            f"cannot be converted from opset {graph.opsets['']} to {opset}: {cause}"
        ) from None
    result.types = {name: graph.types[name] for name in graph.inputs}
    return result


@cache
def _newest_runnable() -> int:
    for opset in range(onnx.defs.onnx_opset_version(), WORKING_OPSET, -1):
        node = helper.make_node("Relu", ["x"], ["y"])
        probe = Graph([node], {}, ["x"], ["y"], {"": opset}, {"x": TensorType("float32", (1,))})
        try:
            Session(probe.to_model(), optimize=False)
        except Exception:
            continue
        return opset
    return WORKING_OPSET
