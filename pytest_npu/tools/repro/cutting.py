"""Cuts parts out of a model, in its own format."""

from pathlib import Path
from typing import Protocol

from onnx import NodeProto

from pytest_npu.errors import InputError
from pytest_npu.models.graph import Graph, all_nodes
from pytest_npu.models.layout import QUANTIZERS
from pytest_npu.models.onnx_source import OnnxSource
from pytest_npu.models.source import Source
from pytest_npu.tools.repro.outline import Operation, Outline, Part


class Cutter(Protocol):
    outline: Outline

    def cut(self, part: Part) -> bytes:
        """Serialize the part, without other weights and without the exporter's metadata."""


def cutter_for(source: Source, path: Path) -> Cutter:
    if isinstance(source, OnnxSource):
        return OnnxCutter(source.graph())
    from pytest_npu.tools.repro.cutting_tflite import TfliteCutter

    return TfliteCutter(path, source.outputs)


class OnnxCutter:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        operations = [
            Operation(
                name=node.name,
                operator=node.op_type,
                reads=graph.variables(node),
                makes=[name for name in node.output if name],
                is_auxiliary=node.op_type in QUANTIZERS,
            )
            for node in graph.nodes
        ]
        self.outline = Outline(
            format="onnx", operations=operations, inputs=graph.inputs, outputs=graph.outputs
        )

    def cut(self, part: Part) -> bytes:
        nodes: list[NodeProto] = [self._graph.nodes[index] for index in part.operations]
        graph = self._graph.part(nodes, part.outputs)
        if shapeless := [name for name in graph.inputs if name not in graph.types]:
            raise InputError(f"the shape of '{shapeless[0]}' depends on the data")
        for node in all_nodes(nodes):  # PyTorch leaves its stack traces here
            node.ClearField("doc_string")
            node.ClearField("metadata_props")
        return bytes(graph.to_model().SerializeToString())
