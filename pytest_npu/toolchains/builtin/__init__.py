"""The toolchain that needs no vendor software. It computes in a profile's number format."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from pytest_npu.errors import InputError, UsageError
from pytest_npu.fixedpoint.scheme import Scheme
from pytest_npu.results import Stage
from pytest_npu.targets import Profile
from pytest_npu.toolchains.contract import Build, Executor, Job, Request, Toolchain


class Builtin(Toolchain):
    note = "predicts from a chip's published number format, and is not bit-true to its silicon"

    def __init__(self, settings: Mapping[str, Any]) -> None:
        if settings:
            raise UsageError(f"builtin takes no settings, but is given '{next(iter(settings))}'")
        super().__init__(settings)

    def serves(self, target: Profile) -> bool:
        return bool(target.facts.operators)

    def fingerprint(self) -> dict[str, str]:
        return {"version": version("pytest-npu")}

    def options(self, stage: Stage, request: Request) -> dict[str, Any]:
        if name := next(iter(request.options), None):
            raise InputError(
                f"builtin has no option '{name}'; it takes those under `quantization`",
                key=("options", "builtin", name),
            )
        if stage == "convert":
            return {}
        return Scheme.of(request.target, request.quantization).effective_options()

    def depends_on_target(self, stage: Stage) -> bool:
        return stage != "convert"

    # The imports below load onnxruntime, which only child processes may do.

    def build(self, stage: Stage, job: Job) -> Build:
        from pytest_npu.toolchains.builtin.stages import BUILDERS

        return BUILDERS[stage](job)

    def executor(self, stage: Stage, job: Job) -> Executor:
        from pytest_npu.toolchains.builtin.executors import EXECUTORS

        return EXECUTORS[stage](job)

    def reference(self, job: Job) -> Executor:
        from pytest_npu.toolchains.builtin.executors import ReferenceRun

        return ReferenceRun(job)
