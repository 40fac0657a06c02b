"""Runs the converted model in LiteRT, and the quantized one in TFLite Micro."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import astuple
from pathlib import Path
from typing import Any

from pytest_npu.models.parameters import DERIVED
from pytest_npu.models.tflite.flatbuffer import TfliteFile, outputs_of
from pytest_npu.models.tflite.importer import TO_NCHW
from pytest_npu.models.tflite.source import TfliteSource
from pytest_npu.tensors import Tensors, Traced
from pytest_npu.toolchains.contract import Executor, Job, Outputs
from pytest_npu.toolchains.vendor import DriverRun, VendorToolchain

_SPARE_ARENA_BYTES = 16 * 2**20


class LiteRtRun(Executor):
    def __init__(self, model: Path) -> None:
        self._model = TfliteSource(model, {}, None)

    def run(self, samples: Iterable[Tensors]) -> Iterator[Outputs]:
        return (Outputs(self._model.run(sample)) for sample in samples)


class MicroRun(DriverRun):
    def __init__(self, toolchain: VendorToolchain, job: Job) -> None:
        model, source = job.artifacts["quantize"], job.source()
        self._file = file = TfliteFile(model.read_bytes(), None)
        # The quantizer keeps the order of inputs and outputs, but not always their names.
        inputs = zip(source.inputs, file.inputs, strict=True)
        outputs = zip(source.outputs, file.outputs, strict=True)
        elements = sum(math.prod(file.shape(index)) for index in range(len(file.tensors)))
        arguments = {
            "inputs": [self._port(port.name, index) for port, index in inputs],
            "outputs": [self._port(name, index) for name, index in outputs],
            # A trace keeps every tensor, and 16-bit kernels add accumulators of 64 bits.
            "arena_bytes": min(8 * elements + _SPARE_ARENA_BYTES, 2**31 - 1),
        }
        super().__init__(toolchain, job, arguments, {"model.tflite": model}, can_trace=True)

    def _port(self, name: str, index: int) -> dict[str, Any]:
        encoding, dtype = self._file.encoding(index), self._file.dtype(index)
        return {"name": name, "dtype": dtype.name, "encoding": encoding and astuple(encoding)}

    def trace(self, samples: Iterable[Tensors]) -> Iterator[list[Traced]]:
        file, graph = self._file, self._job.source().graph()
        produced = {name for node in graph.nodes for name in node.output}
        layers: list[dict[str, Any]] = []
        for index in (index for op in file.operators for index in outputs_of(op)):
            node = file.names[index]
            # The source's graph may hold a tensor channels-first, under another name.
            for name, order in ((f"{node}{DERIVED}nchw", TO_NCHW), (node, None)):
                if name in produced:
                    place = {"index": index, "order": order, "node": node}
                    layers.append(self._port(name, index) | place)
                    break
        self._arguments["layers"] = layers
        return super().trace(samples)
