"""What a sweep is to cover, and what a healthy toolchain reaches on it."""

from dataclasses import dataclass
from typing import Any

from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Profile
from pytest_npu.errors import InputError
from pytest_npu.pipeline.job import ChildJob, Workspace
from pytest_npu.results import Record
from pytest_npu.toolchains.contract import Request, Toolchain


@dataclass(frozen=True)
class Precision:
    quantization: dict[str, Any]
    min_sqnr_db: float
    max_error: float  # as a share of the largest result; it catches what is wrong in few places


PRECISIONS = {
    "int8": Precision({"activation_bits": 8}, 25, 0.1),
    "int16": Precision({"activation_bits": 16}, 33, 0.04),  # the weights may stay in 8 bits
    "fp16": Precision({"precision": "float16"}, 45, 0.02),
}


class Written(Record):
    """Forms, by name."""

    cases: list[str] = []
    on_cpu: list[str] = []
    not_in_format: list[str] = []


class WriteSweep(ChildJob[Written]):
    activity = "writing the sweep"
    folder: str
    target: Profile
    toolchain: str
    format: str
    precisions: list[str]
    operators: list[str]

    def run(self, workspace: Workspace) -> Written:
        from pytest_npu.tools.sweep.writing import write_sweep

        return write_sweep(self)


def precisions_of(toolchain: Toolchain, target: Profile) -> list[str]:
    """Those that the toolchain does not refuse."""
    taken, refusals = [], []
    for name, precision in PRECISIONS.items():
        request = Request(toolchain.name, target, Quantization(**precision.quantization), {})
        try:
            toolchain.options("quantize", request)
        except InputError as error:
            refusals.append(error)
        else:
            taken.append(name)
    if not taken:
        raise refusals[0]
    return taken
