"""Texas Instruments' TIDL, through onnxruntime's providers or through tidl_model_import.out."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from pytest_npu.config.targets import Profile
from pytest_npu.devices.dump_files import Dump
from pytest_npu.digests import file_digest
from pytest_npu.results import Stage
from pytest_npu.toolchains.contract import (
    Build,
    Executor,
    ImportedCase,
    ImportRequest,
    Job,
    Request,
)
from pytest_npu.toolchains.tidl.messages import KNOWN_MESSAGES
from pytest_npu.toolchains.tidl.options import read_options
from pytest_npu.toolchains.tidl.tools import TidlLaunch, dotted, release_in
from pytest_npu.toolchains.tidl.translation import fixed_options, float_options
from pytest_npu.toolchains.vendor import VendorToolchain

_TOOLS = "TIDL_TOOLS_PATH"


class Tidl(VendorToolchain):
    note = "has one host emulation, so `compile` compares it with itself"
    driver = Path(__file__).with_name("driver.py")
    known_messages = KNOWN_MESSAGES
    launch_schema = TidlLaunch
    install_line = (
        "Get TI's onnxruntime_tidl wheel and the SoC's tidl_tools with the set-up script of "
        "edgeai-tidl-tools, then write in npu.yaml: "
        "toolchains: {tidl: {python: PATH/bin/python, tools: {TARGET: PATH/tidl_tools}}}"
    )

    @cached_property
    def setup(self) -> TidlLaunch:
        return cast(TidlLaunch, self.launch)

    @classmethod
    def import_config(cls, request: ImportRequest) -> ImportedCase | None:
        from pytest_npu.toolchains.tidl.config_import import import_config

        return import_config(request)

    def serves(self, target: Profile) -> bool:
        return super().serves(target) and "soc" in target.vendor_settings

    def environment(self, target: Profile) -> dict[str, str]:
        """The driver adds the tools to the loader's path, which may be an image's own."""
        setup = self.setup
        tools = setup.tools if isinstance(setup.tools, str) else setup.own_tools(target)
        tools = tools or setup.env.get(_TOOLS) or (None if setup.image else os.environ.get(_TOOLS))
        soc = {"SOC": str(target.vendor_settings["soc"])}
        return soc | ({_TOOLS: self.path(tools)} if tools else {})

    def fingerprint(self, target: Profile) -> dict[str, str]:
        found = super().fingerprint(target)
        stated = self.setup.version
        version = dotted(stated) if stated else release_in(found["versions_txt"])
        return {"version": version} | found

    def options(self, stage: Stage, request: Request) -> dict[str, Any]:
        flow, given = read_options(request.options, self.setup.more_options)
        ours: dict[str, Any] = {
            "flow": flow.name,
            "prequantized": request.quantization.prequantized,
        }
        if os.path.isfile(heads := given.get(flow.detector_file, "")):  # noqa: PTH113
            ours["meta_layers_digest"] = file_digest(Path(heads))  # an edit must empty the cache
        if stage == "convert":
            return ours | float_options(flow, given)
        options = fixed_options(flow, given, request)
        options[flow.frames] = given.get(flow.frames)  # the build counts the samples
        return ours | flow.scheme(options).described() | options

    @classmethod
    def read_dumps(cls, folder: Path, related: Sequence[Path]) -> Dump | None:
        from pytest_npu.toolchains.tidl.dumps import find_dump

        return find_dump(folder, related)

    # The imports below load onnx, which only child processes may do.

    def build(self, stage: Stage, job: Job) -> Build:
        from pytest_npu.toolchains.tidl.stages import Builder

        builder = Builder(self, self.setup, job)
        steps = {"convert": builder.convert, "quantize": builder.quantize}
        return steps.get(stage, builder.compile)()

    def executor(self, stage: Stage, job: Job) -> Executor:
        from pytest_npu.toolchains.float_model import OnnxRun
        from pytest_npu.toolchains.tidl.emulation import HostEmulation

        artifact = job.artifacts[stage]
        return OnnxRun(artifact) if artifact.is_file() else HostEmulation(self, job, stage)

    def imported_model(self, job: Job) -> Path:
        return job.artifacts["convert"].with_name("source.onnx")
