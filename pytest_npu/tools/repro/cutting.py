"""Cuts parts out of a model, in its own format, and writes their inputs and outputs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from onnx import NodeProto

from pytest_npu.devices.dump_files import saved_names
from pytest_npu.errors import InputError
from pytest_npu.models.files import open_model
from pytest_npu.models.graph import Graph, all_nodes
from pytest_npu.models.layout import QUANTIZERS
from pytest_npu.models.onnx_source import OnnxSource
from pytest_npu.models.source import Source
from pytest_npu.pipeline.job import Workspace
from pytest_npu.pipeline.jobs.opening import OpenSamples
from pytest_npu.tensors import Tensors, Traced
from pytest_npu.tools.repro.jobs import Cut, CutPart
from pytest_npu.tools.repro.outline import Operation, Outline, Part

CountedSamples = tuple[int, Iterable[Tensors]]
"""How many there are, and a stream of them."""


class Cutter(Protocol):
    outline: Outline

    def cut(self, part: Part) -> bytes:
        """Serialize the part, without other weights and without the exporter's metadata."""


def cutter_for(source: Source, path: Path) -> Cutter:
    if isinstance(source, OnnxSource):
        return OnnxCutter(source.graph())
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


class TfliteCutter:
    def __init__(self, path: Path, outputs: Sequence[str]) -> None:
        from pytest_npu.models.tflite.flatbuffer import TfliteFile, inputs_of, outputs_of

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
        from pytest_npu.models.tflite.writer import drop_unused, pack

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


def cut_part(job: CutPart, workspace: Workspace) -> Cut:
    evaluation = OpenSamples(job.evaluation, workspace)
    cutter = cutter_for(evaluation.source, evaluation.model_path)
    calibration = OpenSamples(job.calibration, workspace) if job.calibration else None
    return write_part(
        cutter,
        job.part,
        job.folder,
        part_inputs(job.part, cutter, calibration) if calibration else None,
        part_inputs(job.part, cutter, evaluation, job.samples),
    )


def write_part(
    cutter: Cutter,
    part: Part,
    folder: Path,
    calibration: CountedSamples | None,
    evaluation: CountedSamples,
) -> Cut:
    path = folder / f"model.{cutter.outline.format}"
    path.write_bytes(cutter.cut(part))
    files, shapes = _write_inputs(folder, "evaluation", *evaluation)
    cut = Cut(model=path.name, evaluation=files)
    if cutter.outline.format == "tflite":  # its sizes may be dynamic still
        cut.model = {"path": path.name, "input_shapes": shapes}
    if calibration:
        cut.calibration = _write_inputs(folder, "calibration", *calibration)[0]
    return cut


def _write_inputs(
    folder: Path, section: str, count: int, samples: Iterable[Tensors]
) -> tuple[dict[str, Any], dict[str, list[int]]]:
    stream = iter(samples)
    first = next(stream)
    (folder / section).mkdir()
    files = {name: f"{section}/{stem}.npy" for name, stem in saved_names(list(first)).items()}
    arrays = {
        name: np.lib.format.open_memmap(folder / files[name], "w+", a.dtype, (count, *a.shape))
        for name, a in first.items()
    }
    for index, sample in enumerate(chain([first], stream)):
        for name, array in arrays.items():
            array[index] = sample[name]
    return {"data": files}, {name: list(array.shape) for name, array in first.items()}


def part_inputs(
    part: Part, cutter: Cutter, data: OpenSamples, count: int | None = None
) -> CountedSamples:
    """The part's inputs, as the source model computes them."""

    def inputs() -> Iterator[Tensors]:
        whole, before = cutter.outline.whole(), None
        if inner := [name for name in part.inputs if name not in whole.inputs]:
            path = data.folder / f"before.{cutter.outline.format}"
            path.write_bytes(cutter.cut(whole.model_copy(update={"outputs": inner})))
            before = open_model(path, {spec.name: spec.shape for spec in data.source.inputs}, None)
        for sample in data.inputs(count):
            known = sample | before.run(sample) if before else sample
            yield {name: known[name] for name in part.inputs}

    return len(data.dataset.indices[:count]), inputs()


def write_outputs(folder: Path, sample: int, sides: Mapping[str, Sequence[Traced]]) -> None:
    """Save outputs in the layout that `diff` reads, both as real and as quantized values."""
    for side, tensors in sides.items():
        stems = saved_names([tensor.name for tensor in tensors])
        for tensor in tensors:
            for name, array in ((side, tensor.real), (f"{side}_codes", tensor.codes)):
                if array is not None:
                    (place := folder / name / str(sample)).mkdir(parents=True, exist_ok=True)
                    np.save(place / f"{stems[tensor.name]}.npy", array)
