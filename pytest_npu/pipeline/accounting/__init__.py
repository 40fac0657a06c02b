"""Accounts for what users wrote or stored, and no run of the project would apply.

The checks look at what the project has, and not at what one run selects, so a partial run gets the
same findings as a whole one. What only a measurement can show is a finding of its stage instead.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_npu.config.limits import resolve_severities
from pytest_npu.errors import format_list
from pytest_npu.pipeline.accounting.case_entries import orphaned_cells, unused_keys
from pytest_npu.pipeline.accounting.files import ignored_settings, stray_files
from pytest_npu.pipeline.accounting.inventory import Inventory, Unapplied
from pytest_npu.pipeline.accounting.overrides import unused_thresholds
from pytest_npu.pipeline.matrix import Cell, Matrix
from pytest_npu.results import Finding, Record
from pytest_npu.results.findings import strict_severity

__all__ = ["Account", "Inventory", "account", "rated"]


class Account(Record):
    findings: list[Finding] = []  # as in `Run`
    unreached: dict[str, Finding] = {}
    # By test, a warning that one of the findings may be why it has no baseline.
    of_tests: dict[str, Finding] = {}


def account(inventory: Inventory, cells: Sequence[Cell], folders: Sequence[Path]) -> Account:
    """The findings about the cases that were read, their thresholds, and the files in `folders`."""
    entries = [*stray_files(inventory, folders, cells), *ignored_settings(inventory)]
    if inventory.read:
        entries += unused_thresholds(inventory)
    for variants in inventory.read.values():
        entries += unused_keys(inventory, variants)
    entries += orphaned_cells(inventory, cells)
    of_tests = {
        cell.test_id(stage): Finding(
            code=entry.code,
            severity="warning",
            message="there is no baseline for this cell, but an orphaned one that may be its own",
            hint=entry.hint,
        )
        for entry in entries
        if entry.cells and rated([entry], inventory.matrix)
        for cell in entry.cells
        for stage in cell.stages
    }
    findings, unreached = rated(entries, inventory.matrix), _unreached(inventory, cells)
    return Account(findings=findings, unreached=unreached, of_tests=of_tests)


def rated(entries: Iterable[Unapplied], matrix: Matrix | None) -> list[Finding]:
    """The findings with their final severities, without those that the user ignores."""
    findings, defaults = [], matrix.thresholds.defaults() if matrix else []
    for entry in entries:
        sources = [*defaults, *entry.sources]
        is_set = any(entry.code in source.thresholds.findings for source in sources)
        severity = resolve_severities(sources)[entry.code]
        if entry.is_mistake and not is_set:
            severity = "error"
        if matrix and matrix.strict:
            severity = strict_severity(entry.code, severity)
        if severity != "ignore":
            findings.append(
                Finding(code=entry.code, severity=severity, message=entry.message, hint=entry.hint)
            )
    return findings


def _unreached(inventory: Inventory, cells: Sequence[Cell]) -> dict[str, Finding]:
    """For `Run.unreached`. One run cannot tell whether another job has these variants' targets."""
    reached = {(cell.at.case, cell.at.variant) for cell in cells}
    unreached = {}
    for variants in inventory.read.values():
        for variant in variants:
            if (variant.case, variant.name) in reached:
                continue
            what = f"the case '{variant.case}'"
            if len(variants) > 1:
                what = f"the variant '{variant.name}' of {what}"
            targets = format_list(target.name for target in inventory.targets(variant))
            entry = Unapplied(
                "case-not-run",
                f"{variant.where(('targets',))}: {what} did not run: no job has {targets}",
                "add a job for it; if another pipeline runs it, set "
                "`thresholds: {findings: {case-not-run: ignore}}` in the case",
                inventory.sources(variant),
            )
            for finding in rated([entry], inventory.matrix):
                unreached[f"{variant.case}::{variant.name}"] = finding
    return unreached
