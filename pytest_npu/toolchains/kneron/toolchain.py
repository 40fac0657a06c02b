"""The host half of Kneron's toolchain."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_npu.config.targets import Profile
from pytest_npu.devices.dump_files import Dump
from pytest_npu.digests import digest_of
from pytest_npu.results import Stage
from pytest_npu.toolchains.contract import Build, Executor, Job, Request
from pytest_npu.toolchains.kneron.messages import MESSAGES
from pytest_npu.toolchains.kneron.options import effective
from pytest_npu.toolchains.vendor import VendorToolchain


class Kneron(VendorToolchain):
    note = "drives Kneron's ktc; this adapter has been tested against a stand-in alone"
    driver = Path(__file__).with_name("driver.py")
    known_messages = MESSAGES
    image_python = "/workspace/miniconda/envs/onnx1.13/bin/python"
    install_line = (
        "Run `docker pull kneron/toolchain:v0.33.1`, and write in npu.yaml: "
        '`toolchains: {kneron: {image: "kneron/toolchain:v0.33.1"}}`. '
        "For an image before v0.25, add `python: /workspace/miniconda/bin/python`."
    )

    def fingerprint(self, target: Profile) -> dict[str, str]:
        found = super().fingerprint(target)
        return found | {"signatures": digest_of(found["signatures"])}

    def options(self, stage: Stage, request: Request) -> dict[str, Any]:
        found = super().fingerprint(request.target)
        return effective(stage, request, json.loads(found["signatures"]), found["version"])

    @classmethod
    def read_dumps(cls, folder: Path, related: Sequence[Path]) -> Dump | None:
        from pytest_npu.toolchains.kneron.dumps import find_dump

        return find_dump(folder)

    # The imports below load onnx, which only child processes may do.

    def build(self, stage: Stage, job: Job) -> Build:
        from pytest_npu.toolchains.kneron.stages import BUILDERS

        return BUILDERS[stage](self, job)

    def executor(self, stage: Stage, job: Job) -> Executor:
        from pytest_npu.toolchains.kneron.stages import Notes, simulator

        run = simulator(self, job, stage, exact=stage == "compile")
        if stage == "compile" and Notes.of(job, stage).output_bits > 8:
            # v0.33.1 applies the radix of the 16-bit transport word to the 15-bit integers.
            run.known_scale_factor = 0.5
        return run

    def reference(self, job: Job) -> Executor:
        from pytest_npu.toolchains.kneron.stages import simulator

        return simulator(self, job, "quantize", exact=True)

    def imported_model(self, job: Job) -> Path:
        from pytest_npu.toolchains.kneron.stages import IMPORTED

        return job.artifacts["convert"].with_name(IMPORTED)
