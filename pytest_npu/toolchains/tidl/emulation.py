"""Runs what TIDL built, in its host emulation."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import onnx

from pytest_npu.errors import FindingError, InputError
from pytest_npu.models.graph import Graph
from pytest_npu.models.parameters import DERIVED
from pytest_npu.models.tflite.importer import TO_NCHW, TO_NHWC
from pytest_npu.results import Stage
from pytest_npu.tensors import Array, Shape, Tensors, Traced
from pytest_npu.toolchains.contract import Job
from pytest_npu.toolchains.tidl.artifacts import Manifest
from pytest_npu.toolchains.tidl.dumps import read_traces
from pytest_npu.toolchains.tidl.flows import DELEGATES
from pytest_npu.toolchains.vendor import DriverRun, VendorToolchain

_TRACED_AT_ONCE = 8
_BEFORE_CONVERSION = "_netFormat"


class HostEmulation(DriverRun):
    def __init__(self, toolchain: VendorToolchain, job: Job, stage: Stage) -> None:
        folder = job.artifacts[stage]
        manifest = Manifest.beside(folder)
        if manifest.target != job.request.target.name:
            raise FindingError(
                "target-mismatch",
                f"the artifacts are for {manifest.target}, not {job.request.target.name}",
            )
        model = manifest.arguments["model"]
        super().__init__(
            toolchain,
            job,
            manifest.arguments,
            {"artifacts": folder, model: folder.with_name(model)},
            evidence="same-simulator" if stage == "compile" else "independent",
            can_trace=manifest.subgraphs > 0,
        )

    def trace(self, samples: Iterable[Tensors]) -> Iterator[list[Traced]]:
        if self._arguments["flow"] == DELEGATES.name:
            graph, match = self._job.source().graph(), _in_tflite_graph
        else:
            model = onnx.load(self._files[self._arguments["model"]])
            graph, match = Graph.from_model(model), _in_onnx_graph
        remaining = iter(samples)
        while batch := list(islice(remaining, _TRACED_AT_ONCE)):
            with self._toolchain.call(
                self._job, "trace", self._arguments, files=self._files, samples=batch
            ) as done:
                for index in range(len(batch)):
                    if not (layers := list(match(_read(done.folder, index), graph))):
                        message = "none of TIDL's traces matches a tensor of the model"
                        raise FindingError("toolchain-error", message)
                    yield layers


def _read(folder: Path, sample: int) -> list[Traced]:
    try:
        return read_traces(folder / f"traces/{sample}", folder / "artifacts")
    except InputError as error:
        raise FindingError("toolchain-error", str(error)) from None


def _in_onnx_graph(layers: list[Traced], graph: Graph) -> Iterator[Traced]:
    """Keeps the traces of the model's tensors, in the model's shapes.

    TIDL adds layers of its own, and puts the features of pooled and dense layers on the width.
    """
    producers = {name: node.name for node in graph.nodes for name in node.output}
    for layer in layers:
        known = graph.types.get(layer.name)
        if known and math.prod(known.shape) == layer.real.size:
            yield replace(_arranged(layer, known.shape), node=producers.get(layer.name))


def _in_tflite_graph(layers: list[Traced], graph: Graph) -> Iterator[Traced]:
    """Gives the traces the names and layouts that the tensors have in the source's graph.

    TIDL computes channels-first. At an output it converts the layout again, under the output's
    name, so the trace from before that conversion is used.
    """
    traced = {layer.name for layer in layers}
    computed = {name for node in graph.nodes for name in node.output if name in graph.types}
    for layer in layers:
        if layer.name + _BEFORE_CONVERSION in traced:
            continue
        node = layer.name.removesuffix(_BEFORE_CONVERSION)
        name = next((n for n in (f"{node}{DERIVED}nchw", node) if n in computed), None)
        if name is None or math.prod(shape := graph.shape(name)) != layer.real.size:
            continue
        if name == node and len(shape) == 4:
            arranged = _arranged(layer, tuple(shape[axis] for axis in TO_NCHW), TO_NHWC)
        else:
            arranged = _arranged(layer, shape)
        yield replace(arranged, name=name, node=node)


def _arranged(layer: Traced, shape: Shape, order: Shape | None = None) -> Traced:
    def arrange(array: Array | None) -> Array | None:
        if array is None:
            return None
        return array.reshape(shape).transpose(order) if order else array.reshape(shape)

    return replace(layer, values=arrange(layer.values), codes=arrange(layer.codes))
