"""Compares the limits that a stage missed with those that its `xfail` names."""

from collections.abc import Sequence

from pytest_npu.errors import format_list
from pytest_npu.judge.verdict import missed_code
from pytest_npu.results import Check, Finding, Result


def unlike_expected(expected: Sequence[str] | None, result: Result, place: str) -> list[Finding]:
    """Findings if the two differ. An `xfail` that names no limit accepts any."""
    if expected is None:
        return []
    missed = [
        check
        for check in result.checks
        if not check.passed and missed_code(check.limit, result.stage) == "limit-missed"
    ]
    findings = []
    if others := [_name(c) for c in missed if c.limit not in expected and _name(c) not in expected]:
        unexpected, named = format_list(others), format_list(expected)
        message = f"{place}: {unexpected} is missed, but only {named} is expected"
        findings.append(Finding(code="limit-missed", message=message))
    names = {name for check in missed for name in (check.limit, _name(check))}
    if kept := [name for name in expected if name not in names]:
        message = f"{place}: {format_list(kept)} is expected to be missed, but was not"
        hint = "remove it from the entry's `limits`"
        findings.append(Finding(code="unexpected-pass", message=message, hint=hint))
    return findings


def _name(check: Check) -> str:
    return f"{check.limit}.{check.subject}" if check.subject else check.limit
