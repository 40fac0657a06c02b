"""A run's tests and the digests of its inputs, under names that are the same on every machine."""

import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pytest_npu.config.schema import HOOK
from pytest_npu.digests import digest_of, path_digest
from pytest_npu.errors import format_list
from pytest_npu.ids import case_name
from pytest_npu.pipeline.cell_pipeline import CellPipeline
from pytest_npu.pipeline.job_runner import JobFailed, library_versions
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.regression.baselines import baseline_path
from pytest_npu.results import Record


class Plan(Record):
    """What a collecting process tells the controller about the run as a whole."""

    planned: list[str]
    deselected: list[str] = []
    other_shards: list[str] = []
    narrowed_by: list[str] = []
    strict: bool = False
    case_files: dict[str, str] = {}  # by the case's name, relative to the rootdir
    inputs: dict[str, str] = {}
    environment: dict[str, str] = {}


def agreed_plan(sent: Sequence[dict[str, Any]], selected: list[str]) -> tuple[Plan, list[str]]:
    """The workers' plans as one, and what is wrong with them."""
    if not sent:
        errors = ["every worker ended before it reported what it had collected"] if selected else []
        return Plan(planned=selected), errors
    plan, *others = (Plan(**fields) for fields in sent)
    differing = {
        name
        for other in others
        for name, digest in other.inputs.items()
        if plan.inputs.setdefault(name, digest) != digest
    }
    if any({*o.planned, *o.other_shards} != {*plan.planned, *plan.other_shards} for o in others):
        differing.add("the cells")
    message = f"the workers had different inputs: {format_list(sorted(differing))}"
    return plan, [message] if differing else []


def _digest(path: Path) -> str:
    return path_digest(path) if path.exists() else "absent"


def project_inputs(root: Path, thresholds: Path) -> dict[str, str]:
    inputs = {"pytest-npu": library_versions()["pytest-npu"], "thresholds": _digest(thresholds)}
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--verify", "HEAD"]
        asked = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=30)
        inputs["commit"] = asked.stdout.decode().strip()
    return inputs


def case_inputs(path: Path, cells: Iterable[Cell]) -> Iterator[tuple[str, str]]:
    case = case_name(path)
    yield f"case {case}", _digest(path)
    yield f"baseline of {case}", _digest(baseline_path(path))
    for settings in {cell.at.variant: cell.variant.settings for cell in cells}.values():
        evaluation, preprocess = settings.evaluation, settings.preprocess
        for hook in (
            preprocess and preprocess.hook,
            evaluation.decode,
            *evaluation.metrics.values(),
        ):
            if match := HOOK.fullmatch(hook or ""):
                yield (
                    f"hook {Path(hook or '').name} of {case}",
                    _digest(path.parent / match["file"]),
                )


def toolchain_inputs(cells: Iterable[Cell]) -> Iterator[tuple[str, str]]:
    for cell in {(cell.at.target.name, cell.at.toolchain): cell for cell in cells}.values():
        at, profile = cell.at, cell.at.target.model_dump(mode="json", exclude={"inferred"})
        yield f"profile of {at.target.name}", digest_of(profile)
        yield f"version of {at.toolchain}", cell.fingerprint["version"]
        yield f"toolchain {at.toolchain} for {at.target.name}", digest_of(cell.fingerprint)
        samples = {stage: each.samples for stage, each in cell.stage_defaults.items()}
        yield f"sample counts of {at.toolchain}", digest_of({s: n for s, n in samples.items() if n})


def data_inputs(pipeline: CellPipeline) -> Iterator[tuple[str, str]]:
    at, settings = pipeline.cell.at, pipeline.cell.variant.settings
    with suppress(JobFailed):  # the cell's own test reports it
        pipeline.model()
        yield f"model of {at.case}", pipeline.fingerprints["model"]
    for section in filter(partial(getattr, settings), ("calibration", "evaluation")):
        with suppress(JobFailed):
            _, scan = pipeline.scan_data(section)
            yield f"{section} data ({at.variant}) of {at.case}", scan.fingerprint
