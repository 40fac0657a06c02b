"""Runs MLIR on the vendor's interpreter, and binaries on its cmodel."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_npu.errors import format_list
from pytest_npu.results import Finding, Mismatch, Stage
from pytest_npu.toolchains.contract import Job
from pytest_npu.toolchains.sophgo import options
from pytest_npu.toolchains.sophgo.stages import OUTPUT_NAMES, binary_name, files_in, read_names
from pytest_npu.toolchains.vendor import DriverRun, VendorToolchain


def interpreter(toolchain: VendorToolchain, job: Job, stage: Stage) -> DriverRun:
    arguments = {"mlir": "top.mlir" if stage == "convert" else "tpu.mlir"}
    return DriverRun(toolchain, job, arguments, files_in(job.artifacts[stage]), can_trace=True)


def _cmodel_arguments(job: Job) -> dict[str, Any]:
    return {
        "mlir": "tpu.mlir",
        "binary": binary_name(job),
        "cmodel": job.request.target.vendor_settings.get("cmodel"),
        "codegen": options.codegen_arguments(job.request),
    }


class Reference(DriverRun):
    """The interpreter, with a tolerance for float layers alone.

    Where the cmodel's result of a float layer is within the tolerance, the interpreter continues
    from that result. So the outputs must still be equal, and no integer layer can hide an error.
    """

    def __init__(self, toolchain: VendorToolchain, job: Job) -> None:
        self._tolerance = options.float_tolerance(job.request)
        self._tolerated: dict[str, None] = {}
        arguments = _cmodel_arguments(job) | {"float_tolerance": self._tolerance}
        files = files_in(job.artifacts["quantize"])
        super().__init__(toolchain, job, arguments, files, can_trace=True)

    def read_reply(self, reply: Mapping[str, Any]) -> None:
        self._tolerated |= dict.fromkeys(reply["tolerated"])

    def findings(self) -> list[Finding]:
        if not self._tolerated:
            return []
        nodes = list(dict.fromkeys(self._tolerated_nodes()))
        return [
            Finding(
                code="float-tolerance",
                node=nodes[0],
                message="layers that compute in float differ from the reference, within the "
                f"tolerance of {self._tolerance} rounding errors, or 1 step for an integer result: "
                f"{format_list(nodes, 3)}",
                hint=f"to allow no difference, set options.{self._job.request.toolchain}."
                "float_tolerance to 0",
            )
        ]

    def _tolerated_nodes(self) -> Iterator[str]:
        names = read_names(self._job.artifacts["quantize"])
        return (next(iter(names.nodes_of(layer)), layer) for layer in self._tolerated)


class Cmodel(DriverRun):
    """A trace comes from a second build, whose layers are all outputs."""

    def __init__(self, toolchain: VendorToolchain, job: Job) -> None:
        binary = job.artifacts["compile"]
        outputs = json.loads(binary.with_name(OUTPUT_NAMES).read_bytes())
        files = files_in(job.artifacts["quantize"]) | {binary_name(job): binary}
        arguments = _cmodel_arguments(job) | {"outputs": outputs}
        super().__init__(toolchain, job, arguments, files, can_trace=True)

    def workaround(self, mismatch: Mismatch) -> str | None:
        """Some chips compute an integer pool over a whole feature map wrongly."""
        in_integers = mismatch.max_lsb is not None
        if not (mismatch.operator == "AveragePool" and mismatch.inputs_identical and in_integers):
            return None
        layer = json.dumps(mismatch.layer, ensure_ascii=False)
        return f"run it in float: `quantization: {{layers: {{{layer}: 16}}}}`"
