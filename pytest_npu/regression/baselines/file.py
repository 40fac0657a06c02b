"""Reads, compares with and updates NAME.baseline.yaml."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from pytest_npu.config.documents import Document, read_document, read_text, shown
from pytest_npu.config.validation import ConfigModel, validate
from pytest_npu.errors import InputError
from pytest_npu.ids import case_name
from pytest_npu.regression.changes import FINGERPRINTS
from pytest_npu.results import STAGES, Result, Stage
from pytest_npu.results.metrics import BASELINE_METRICS, FLOAT_NOISE_DB, SOURCE_SUFFIX

_HEADER = "# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.\n"
_DIGEST_LENGTH = 8


class StageBaseline(ConfigModel):
    """One stage of one cell."""

    samples: int
    figures: dict[str, float]
    output_sqnr_db: dict[str, float] = {}  # for a model with several outputs
    output_digest: str | None = None
    fingerprints: dict[str, str]
    toolchain_version: str


Cells = dict[str, dict[Stage, StageBaseline]]


class BaselineFile(ConfigModel):
    format: Literal[1]
    cells: Cells


def baseline_of(result: Result) -> StageBaseline:
    """The part of a result that a baseline stores."""
    metrics = result.metrics
    scored = [name for name in metrics if name + SOURCE_SUFFIX in metrics]
    names = [*BASELINE_METRICS, *scored, *(name + SOURCE_SUFFIX for name in scored)]
    if result.source_is_quantized:
        # No float model equals a quantized source: one tie rounded differently costs tens of dB.
        names.remove("sqnr_db")
    by_output = {
        n: values["sqnr_db"] for n, values in result.outputs.items() if "sqnr_db" in values
    }
    if len(by_output) < 2 or result.stage != "quantize":
        by_output = {}
    return StageBaseline(
        samples=result.samples,
        figures={name: _rounded(name, metrics[name]) for name in names if name in metrics},
        output_sqnr_db={name: _rounded("sqnr_db", db) for name, db in by_output.items()},
        output_digest=result.output_digest and result.output_digest[:_DIGEST_LENGTH],
        fingerprints={
            name: digest[:_DIGEST_LENGTH]
            for name, digest in result.fingerprints.items()
            if name in FINGERPRINTS
        },
        toolchain_version=result.toolchain_version or "",
    )


def _rounded(name: str, value: float) -> float:
    if name == "sqnr_db":
        return round(min(value, FLOAT_NOISE_DB), 2)
    return value if isinstance(value, int) else float(f"{value:.6g}")


def baseline_path(case_file: Path) -> Path:
    return case_file.with_name(f"{case_name(case_file)}.baseline.yaml")


def cell_name(result: Result) -> str:
    return f"{result.target}-{result.toolchain}-{result.variant}"


def read_baseline(path: Path) -> tuple[Cells, Document]:
    """Reads a baseline file. An absent one is empty; a damaged one is an error."""
    if not os.path.lexists(path):
        return {}, Document(path, {}, {})
    return _parsed(path, read_text(path))


@lru_cache(maxsize=4)
def _parsed(path: Path, text: str) -> tuple[Cells, Document]:
    """Cached, since every stage of every cell of a case reads the same file."""
    if conflict := re.search(r"^<{7} ", text, re.MULTILINE):
        place = Document(path, {}, {(): text.count("\n", 0, conflict.start()) + 1}).where()
        raise InputError(f"{place}: has an unresolved merge conflict")
    document = read_document(path)
    if type(version := document.data.get("format")) is int and version > 1:
        place = document.where(("format",))
        raise InputError(
            f"{place}: format {version} is from a newer pytest-npu; upgrade pytest-npu"
        )
    return validate(BaselineFile, document.data, document.where).cells, document


def baseline_text(cells: Cells) -> str:
    """The file's text, with one line for each key, so that a diff shows which one changed."""
    lines = ["format: 1", "cells:"]
    for name, stages in sorted(cells.items()):
        lines.append(f"  {_key(name)}:")
        for stage in filter(stages.__contains__, STAGES):
            lines.append(f"    {stage}:")
            facts = stages[stage].model_dump(exclude_defaults=True)
            lines += [f"      {key}: {_value(value)}" for key, value in facts.items()]
    return _HEADER + "\n".join(lines) + "\n"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z][\w.+-]*", name, re.ASCII) else _value(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(k)}: {_value(v)}" for k, v in sorted(value.items())) + "}"
    if isinstance(value, str):  # always quoted, since a digest can look like a number
        quoted = json.dumps(value, ensure_ascii=False)
        return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)
    return repr(value).removesuffix(".0")


def update_baselines(results: Sequence[Result], case_files: Mapping[str, Path]) -> list[str]:
    """Updates the baseline files, and returns a summary line for each."""
    by_file: dict[Path, list[Result]] = {}
    for result in results:
        by_file.setdefault(baseline_path(case_files[result.case]), []).append(result)
    for path in by_file:
        read_baseline(path)  # so that a damaged file stops the update before anything is written
    return [_update(path, own) for path, own in sorted(by_file.items())]


def _update(path: Path, results: Sequence[Result]) -> str:
    passed = [result for result in results if result.outcome == "passed"]
    added = updated = 0
    with _lock(path):
        cells: Cells = {name: dict(stages) for name, stages in read_baseline(path)[0].items()}
        for result in passed:
            stages, current = cells.setdefault(cell_name(result), {}), baseline_of(result)
            stored = stages.get(result.stage)
            if stored is None or not _is_unchanged(stored, current, result):
                stages[result.stage] = current
                added, updated = added + (stored is None), updated + (stored is not None)
        if added or updated:
            _replace(path, baseline_text(cells))
    counts = {
        "added": added,
        "updated": updated,
        "unchanged": len(passed) - added - updated,
        "not recorded, as they did not pass": len(results) - len(passed),
    }
    summary = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    return f"{shown(path)}: stages: {summary}"


def _is_unchanged(stored: StageBaseline, current: StageBaseline, result: Result) -> bool:
    """Whether the inputs are the same, and the metrics within their slack."""
    since = result.since_baseline
    return stored == current or (
        since is not None
        and not (since.changed or since.regressed or since.improved)
        and stored.fingerprints == current.fingerprints
        and stored.figures.keys() == current.figures.keys()
        and stored.output_sqnr_db.keys() == current.output_sqnr_db.keys()
    )


def _lock(path: Path) -> FileLock:
    """A lock against runs that end at the same time. Its file is outside the user's folder."""
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir()) / f"pytest-npu-{os.getuid()}-{name}.lock")


def _replace(path: Path, text: str) -> None:
    path = path.resolve()  # a link stays a link
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_text(text, encoding="utf-8", newline="\n")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
