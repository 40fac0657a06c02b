"""The work that child processes do. `python -m pytest_npu.pipeline.jobs JOB.json` replays one."""

import importlib
import json
import traceback
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from pytest_npu.config.project import ProjectFile
from pytest_npu.config.targets import Catalogue
from pytest_npu.data.hooks import files_read_by_hooks
from pytest_npu.errors import FindingError, InputError
from pytest_npu.pipeline.jobs import device, explaining, inputs, measuring
from pytest_npu.pipeline.jobs.context import Context
from pytest_npu.pipeline.protocol import REPLY_FILE, JobKind, Order, Reply, Survey
from pytest_npu.results import Finding, Measurement, Record
from pytest_npu.toolchains.contract import Build
from pytest_npu.toolchains.registry import installed


def build(context: Context) -> Build:
    stage = context.order.stage
    result = context.toolchain.build(stage, context.job)
    artifact = context.folder / result.artifact
    if not artifact.exists() or not (
        any(artifact.iterdir()) if artifact.is_dir() else artifact.stat().st_size
    ):
        raise FindingError("toolchain-error", f"{stage} reported success, but left no artifact")
    return result


JOBS: dict[JobKind, Callable[[Context], Record]] = {
    "model": inputs.survey,
    "evaluation": inputs.survey,
    "calibration": inputs.survey,
    "source": inputs.run_source,
    "build": build,
    "measure": measuring.measure,
    "ranges": inputs.calibration_ranges,
    "layers": explaining.analyse_layers,
    "check": explaining.check_profile,
    "recording": device.survey_recording,
    "emulation": device.run_emulator,
    "device": device.compare_with_board,
}


def warm_up() -> None:
    """Do once, before forking, what nearly every child would do."""
    for module in ("quantizer", "emulator", "reference", "binary"):
        importlib.import_module(f"pytest_npu.fixedpoint.{module}")
    for record in (Order, Reply, Finding, Build, Measurement, Survey):
        record.model_rebuild()
    installed()
    Catalogue()
    ProjectFile.model_rebuild()
    Image.preinit()


def main(argv: list[str]) -> int:
    path = Path(argv[0]).absolute()
    order = Order.model_validate(json.loads(path.read_bytes()))
    try:
        context = Context(order, path.parent)
        record = JOBS[order.kind](context)
        reply = Reply(record=record.model_dump(), reads=files_read_by_hooks())
        inputs.check_surveys_hold(context)
    except InputError as error:
        reply = Reply(problem=Finding(code="bad-input", message=_text(error)), key=list(error.key))
    except FindingError as error:
        reply = Reply(problem=Finding(code=error.code, message=_text(error), hint=error.hint))
    except Exception as error:
        traceback.print_exc()
        message = f"{type(error).__name__}: {' '.join(_text(error).split()):.400}"
        reply = Reply(problem=Finding(code="toolchain-error", message=message))
    path.with_name(REPLY_FILE).write_text(reply.model_dump_json())
    return 1 if reply.problem else 0


def _text(error: Exception) -> str:
    """File names need not be valid UTF-8, but results must be."""
    return str(error).encode(errors="backslashreplace").decode()
