"""Records the stages that passed, and leaves the rest of a baseline unchanged."""

import hashlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from pytest_npu.config.documents import shown
from pytest_npu.regression.baselines.file import (
    Cells,
    StageBaseline,
    baseline_of,
    baseline_path,
    baseline_text,
    cell_name,
    read_baseline,
)
from pytest_npu.results import Result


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
