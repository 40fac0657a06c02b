"""Runs what TIDL built, in its host emulation."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import onnx

from pytest_npu.errors import FindingError, InputError
from pytest_npu.models.graph import Graph
from pytest_npu.results import Stage
from pytest_npu.tensors import Tensors, Traced
from pytest_npu.toolchains.contract import Job
from pytest_npu.toolchains.tidl.artifacts import MODEL, Manifest
from pytest_npu.toolchains.tidl.dumps import read_traces
from pytest_npu.toolchains.vendor import DriverRun, VendorToolchain

_TRACED_AT_ONCE = 8


class HostEmulation(DriverRun):
    def __init__(self, toolchain: VendorToolchain, job: Job, stage: Stage) -> None:
        folder = job.artifacts[stage]
        manifest = Manifest.beside(folder)
        if manifest.target != job.request.target.name:
            raise FindingError(
                "target-mismatch",
                f"the artifacts are for {manifest.target}, not {job.request.target.name}",
            )
        super().__init__(
            toolchain,
            job,
            manifest.arguments,
            {"artifacts": folder, MODEL: folder.with_name(MODEL)},
            evidence="same-simulator" if stage == "compile" else "independent",
            can_trace=manifest.subgraphs > 0,
        )

    def trace(self, samples: Iterable[Tensors]) -> Iterator[list[Traced]]:
        graph = Graph.from_model(onnx.load(self._files[MODEL]))
        remaining = iter(samples)
        while batch := list(islice(remaining, _TRACED_AT_ONCE)):
            with self._toolchain.call(
                self._job, "trace", self._arguments, files=self._files, samples=batch
            ) as done:
                for index in range(len(batch)):
                    yield _read(done.folder / f"traces/{index}", done.folder / "artifacts", graph)


def _read(traces: Path, artifacts: Path, graph: Graph) -> list[Traced]:
    try:
        layers = list(_in_graph(read_traces(traces, artifacts), graph))
    except InputError as error:
        raise FindingError("toolchain-error", str(error)) from None
    if not layers:
        raise FindingError("toolchain-error", "none of TIDL's traces is of a tensor of the model")
    return layers


def _in_graph(layers: list[Traced], graph: Graph) -> Iterator[Traced]:
    """TIDL has layers of its own, and puts the features of pooled and dense ones on the width."""
    makers = {name: node.name for node in graph.nodes for name in node.output}
    for layer in layers:
        known = graph.types.get(layer.name)
        if known and math.prod(known.shape) == layer.real.size:
            values, codes = (
                None if part is None else part.reshape(known.shape)
                for part in (layer.values, layer.codes)
            )
            yield replace(layer, values=values, codes=codes, node=makers.get(layer.name))
