"""Runs each stage's artifact."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np

from pytest_npu.fixedpoint import binary
from pytest_npu.fixedpoint.emulator import Emulator
from pytest_npu.fixedpoint.program import Program
from pytest_npu.fixedpoint.reference import Reference
from pytest_npu.models.runtime import Session
from pytest_npu.results import Finding, Stage
from pytest_npu.tensors import Tensors
from pytest_npu.toolchains.contract import Executor, Job, Outputs


def _outputs(program: Program, tensors: Tensors) -> Outputs:
    values, codes = {}, {}
    for name, tensor in program.outputs.items():
        values[name] = tensors[tensor]
        if program.holds_codes(tensor):
            codes[name] = tensors[tensor]
            values[name] = program.encoding(tensor).decode(codes[name])
    return Outputs(values, codes)


def _layers(program: Program, tensors: Tensors) -> Tensors:
    return {layer: tensors[tensor] for layer, tensor in program.layers().items()}


class FloatRun(Executor):
    def __init__(self, job: Job) -> None:
        # Where the graph is QDQ, its integer rewrites would give answers that vary by CPU.
        settings = {"session.disable_quant_qdq": "1"}
        self._session = Session(job.artifacts["convert"].read_bytes(), settings=settings)

    def run(self, samples: Iterable[Tensors]) -> Iterator[Outputs]:
        return (Outputs(self._session.run(sample)) for sample in samples)


class ReferenceRun(Executor):
    def __init__(self, job: Job) -> None:
        self._program = binary.load(job.artifacts["quantize"], job.request.target.name)
        self._reference = Reference(self._program)
        self._last: tuple[Tensors, Tensors] | None = None

    def _tensors(self, sample: Tensors) -> Tensors:
        if self._last is None or self._last[0] is not sample:  # a trace follows its run
            self._last = None
            self._last = sample, self._reference.run(sample)
        return self._last[1]

    def run(self, samples: Iterable[Tensors]) -> Iterator[Outputs]:
        return (_outputs(self._program, self._tensors(sample)) for sample in samples)

    def trace(self, sample: Tensors) -> Tensors:
        return _layers(self._program, self._tensors(sample))


class EmulatorRun(Executor):
    def __init__(self, job: Job, stage: Stage = "compile") -> None:
        self._program = binary.load(job.artifacts[stage], job.request.target.name)
        self._emulator = Emulator(self._program)

    @cached_property
    def _tracer(self) -> Emulator:
        return Emulator(self._program, trace=True)

    def run(self, samples: Iterable[Tensors]) -> Iterator[Outputs]:
        return (_outputs(self._program, self._emulator.run(sample)) for sample in samples)

    def trace(self, sample: Tensors) -> Tensors:
        return _layers(self._program, self._tracer.run(sample))


class SpotCheckedRun(EmulatorRun):
    """The fast kernels for every sample, held against the reference on the first."""

    def __init__(self, job: Job) -> None:
        super().__init__(job, "quantize")
        self._differing: list[str] | None = None

    def run(self, samples: Iterable[Tensors]) -> Iterator[Outputs]:
        for sample in samples:
            tensors = self._emulator.run(sample)
            if self._differing is None:
                expected = Reference(self._program).run(sample)
                self._differing = [
                    name
                    for name, tensor in self._program.outputs.items()
                    if not np.array_equal(tensors[tensor], expected[tensor], equal_nan=True)
                ]
            yield _outputs(self._program, tensors)

    def findings(self) -> list[Finding]:
        return [
            Finding(
                code="bit-mismatch",
                message=f"the fast kernels and the reference differ in output '{name}' on the "
                "first sample, so these figures cannot be trusted",
                hint="the compile stage names the first layer that differs",
            )
            for name in (self._differing or [])[:1]
        ]


EXECUTORS: dict[Stage, Callable[[Job], Executor]] = {
    "convert": FloatRun,
    "quantize": SpotCheckedRun,
    "compile": EmulatorRun,
}
