"""Cuts parts out of a .tflite file."""

from collections.abc import Sequence
from pathlib import Path

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from pytest_npu.models.tflite.flatbuffer import TfliteFile, inputs_of, outputs_of
from pytest_npu.tools.repro.outline import Operation, Outline, Part


class TfliteCutter:
    def __init__(self, path: Path, outputs: Sequence[str]) -> None:
        self._file = file = TfliteFile(path.read_bytes(), outputs)
        inputs = [file.names[index] for index in file.inputs]
        varying, computed, operations = set(inputs), set(inputs), []
        for op in file.operators:
            read = [file.names[index] for index in inputs_of(op) if index >= 0]
            makes = [file.names[index] for index in outputs_of(op)]
            varies = bool(varying.intersection(read))
            varying.update(makes if varies else ())
            computed.update(makes)
            operations.append(
                Operation(
                    name=makes[0],
                    operator=file.operator_name(op),
                    reads=[name for name in read if name in computed],
                    makes=makes,
                    is_glue=not varies,
                )
            )
        self.outline = Outline(
            format="tflite", operations=operations, inputs=inputs, outputs=list(outputs)
        )

    def cut(self, part: Part) -> bytes:
        names, old = self._file.names, schema.ModelT.InitFromPackedBuf(self._file.packed(), 0)
        model, subgraph = schema.ModelT(), schema.SubGraphT()
        model.version, model.subgraphs, model.buffers = old.version, [subgraph], [schema.BufferT()]
        subgraph.name, subgraph.tensors = "main", []
        subgraph.operators = [old.subgraphs[0].operators[index] for index in part.operations]
        codes = sorted({op.opcodeIndex for op in subgraph.operators})
        model.operatorCodes = [old.operatorCodes[index] for index in codes]
        places = {-1: -1}  # an operand that is left out

        def kept(index: int) -> int:
            if index not in places:
                places[index], tensor = len(subgraph.tensors), old.subgraphs[0].tensors[index]
                model.buffers.append(old.buffers[tensor.buffer])
                tensor.name, tensor.buffer = names[index], len(model.buffers) - 1
                subgraph.tensors.append(tensor)
            return places[index]

        subgraph.inputs = [kept(names.index(name)) for name in part.inputs]
        for op in subgraph.operators:
            op.opcodeIndex = codes.index(op.opcodeIndex)
            op.inputs, op.outputs = list(map(kept, inputs_of(op))), list(map(kept, outputs_of(op)))
            if op.intermediates is not None:
                op.intermediates = [kept(int(index)) for index in op.intermediates]
        subgraph.outputs = [kept(names.index(name)) for name in part.outputs]
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
