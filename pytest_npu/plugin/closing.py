"""What is said before a run, and what is written and said after it."""

import platform
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_npu.digests import digest_of
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.pipeline.steps import library_versions
from pytest_npu.plugin.options import path_option
from pytest_npu.plugin.worker import Worker
from pytest_npu.report.matrix import matrix_text, warning_lines
from pytest_npu.results import Finding, Result, Results, Run
from pytest_npu.toolchains.registry import installed

_USERS_FILES = ("model", "calibration", "evaluation")


def _parts(matrix: Matrix, test_id: str) -> dict[str, str]:
    """Only for tests that sent no result, and for the header, which comes before any."""
    file, cell, stage = test_id.split("::")
    target, toolchain = max(
        (
            (target, toolchain)
            for target in matrix.catalogue.profiles
            for toolchain in installed()
            if cell.startswith(f"{target}-{toolchain}-")
        ),
        key=lambda pair: len("".join(pair)),
    )
    return {
        "case": file.rpartition(".npu.")[0],
        "target": target,
        "toolchain": toolchain,
        "variant": cell.removeprefix(f"{target}-{toolchain}-"),
        "stage": stage,
    }


def _toolchain_lines(matrix: Matrix, used: Iterable[tuple[str, str | None]]) -> list[str]:
    """From names and versions. Only workers need have the software, so only they know those."""
    lines = []
    for name, version in dict.fromkeys(used):
        note = matrix.toolchain(name).note
        lines.append(
            " ".join(filter(None, ["npu toolchain:", name, version, note and f"({note})"]))
        )
    return lines


def header_lines(config: pytest.Config, test_ids: Sequence[str]) -> list[str]:
    matrix = Worker.of(config).matrix
    one_for_each_cell = {test_id.split("::")[1]: test_id for test_id in test_ids}
    cells = [_parts(matrix, test_id) for test_id in one_for_each_cell.values()]
    targets = ", ".join(dict.fromkeys(cell["target"] for cell in cells))
    used = ((cell["toolchain"], None) for cell in cells)
    return [f"npu targets: {targets}", *_toolchain_lines(matrix, used)]


def close_run(
    session: pytest.Session,
    plan: Mapping[str, list[str]],
    reported: Mapping[str, dict[str, Any]],
    crashed: Mapping[str, str],
    errors: list[str],
) -> list[str]:
    """Write the results, and return the closing lines."""
    config = session.config
    worker = Worker.of(config)
    worker.cache.end_run()
    by_id = {test_id: Result(**result) for test_id, result in reported.items()}
    for test_id, cause in crashed.items():
        fields = {"id": test_id, "outcome": "failed", **_parts(worker.matrix, test_id)}
        findings = [Finding(code="crash", message=cause)]
        by_id[test_id] = Result.model_validate({**fields, "findings": findings})
    results = [
        by_id[test_id] for test_id in dict.fromkeys([*plan["planned"], *by_id]) if test_id in by_id
    ]

    missing = set(plan["planned"]).difference(plan["deselected"], by_id)
    ended = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    run = Run(
        complete=ended and bool(results) and not missing and not errors,
        planned=plan["planned"],
        deselected=plan["deselected"],
        errors=errors,
        inputs=_input_digests(results),
        environment={"python": platform.python_version(), "platform": platform.platform()}
        | library_versions(),
    )
    lines = _summary(config, results) if results else []
    if results and (unrun := len(missing) + _blocked_without_cause(results)):
        lines.append(f"incomplete: {unrun} of the planned tests did not run")
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
    if path := path_option(config, "npu_json"):
        try:
            _write(path, Results(run=run, results=results))
        except OSError as error:
            lines.append(f"error: --npu-json: {path} cannot be written: {error.strerror}")
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
    return lines


def _blocked_without_cause(results: Sequence[Result]) -> int:
    """pytest counts a blocked test as skipped, which is safe only if its cause went red."""
    green = {result.id for result in results if result.outcome in ("passed", "skipped")}
    return sum(f"{r.id.rpartition('::')[0]}::{r.blocked_by}" in green for r in results)


def _input_digests(results: Sequence[Result]) -> dict[str, str]:
    """For each case, one digest of the models and data that its cells read."""
    read: dict[str, set[str]] = {}
    for result in results:
        own = (digest for name, digest in result.fingerprints.items() if name in _USERS_FILES)
        read.setdefault(result.case, set()).update(own)
    return {case: digest_of(sorted(digests)) for case, digests in read.items()}


def _summary(config: pytest.Config, results: Sequence[Result]) -> list[str]:
    width = max(shutil.get_terminal_size((120, 24)).columns, 80)
    return [
        *matrix_text(results, width).splitlines(),
        "",
        "cells: task metric and SQNR at quantize; 'exact' if compile matched the reference",
        *_toolchain_lines(
            Worker.of(config).matrix,
            ((r.toolchain, r.toolchain_version) for r in results if r.toolchain_version),
        ),
        *warning_lines(results, verbose=config.get_verbosity() > 0),
    ]


def _write(path: Path, results: Results) -> None:
    """A reader sees the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = results.model_dump_json(indent=1) + "\n"
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_text(text, encoding="utf-8")
        return
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
