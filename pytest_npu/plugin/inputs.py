"""Digests of all that a verdict rests on, under names that are the same on every machine."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pytest_npu.config.schema import HOOK
from pytest_npu.digests import digest_of, path_digest
from pytest_npu.pipeline.chain import Chain
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.protocol import JobKind
from pytest_npu.pipeline.steps import StepFailed, Steps, library_versions
from pytest_npu.regression.baselines.file import baseline_path

_SURVEYS: tuple[JobKind, ...] = ("model", "calibration", "evaluation")


def _digest(path: Path) -> str:
    return path_digest(path) if path.exists() else "absent"


def project_inputs(root: Path, thresholds: Path) -> dict[str, str]:
    found = {"pytest-npu": library_versions()["pytest-npu"], "thresholds": _digest(thresholds)}
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--verify", "HEAD"]
        asked = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=30)
        found["commit"] = asked.stdout.decode().strip()
    return found


def case_inputs(path: Path, cells: Iterable[Cell]) -> Iterator[tuple[str, str]]:
    case = path.name.rpartition(".npu.")[0]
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


def data_inputs(cell: Cell, steps: Steps, timeout: float | None) -> Iterator[tuple[str, str]]:
    """The surveys that the cell's stages make, and that a run makes only once."""
    chain, at = Chain(cell, steps, timeout), cell.at
    for kind in _SURVEYS:
        if getattr(cell.variant.settings, kind):
            what = "model" if kind == "model" else f"{kind} data ({at.variant})"
            with suppress(StepFailed):  # the cell's own test tells of it
                seen = chain.survey(kind, cell.stages[0])
                yield f"{what} of {at.case}", digest_of(seen.digest, seen.labels_digest)
