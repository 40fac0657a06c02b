"""Cuts parts out of a .tflite file."""

from collections.abc import Sequence
from pathlib import Path

from pytest_npu.models.tflite.flatbuffer import TfliteFile, inputs_of, outputs_of
from pytest_npu.models.tflite.writer import drop_unused, pack
from pytest_npu.tools.repro.outline import Operation, Outline, Part


class TfliteCutter:
    def __init__(self, path: Path, outputs: Sequence[str]) -> None:
        self._file = file = TfliteFile(path.read_bytes(), outputs)
        inputs = [file.names[index] for index in file.inputs]
        computed, operations = set(inputs), []
        for op in file.operators:
            operands = [file.names[index] for index in inputs_of(op) if index >= 0]
            reads = [name for name in operands if name in computed]
            makes, kind = [file.names[index] for index in outputs_of(op)], file.operator_name(op)
            computed.update(makes)
            operations.append(Operation(name=makes[0], operator=kind, reads=reads, makes=makes))
        self.outline = Outline(
            format="tflite", operations=operations, inputs=inputs, outputs=list(outputs)
        )

    def cut(self, part: Part) -> bytes:
        names, model = self._file.names, self._file.unpacked()
        (graph,) = model.subgraphs
        model.description, graph.name = None, "main"
        for tensor, name in zip(graph.tensors, names, strict=True):
            tensor.name = name
        graph.operators = [graph.operators[index] for index in part.operations]
        graph.inputs = [names.index(name) for name in part.inputs]
        graph.outputs = [names.index(name) for name in part.outputs]
        drop_unused(model)
        return pack(model)
