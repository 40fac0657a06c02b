"""The tests that keep a merge out."""

from collections.abc import Iterator, Sequence

from pytest_npu.report.failure import finding_line
from pytest_npu.results import Result


def failures(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        if result.outcome == "failed":
            cause = finding_line(result.errors[0]) if result.errors else "no cause is recorded"
            yield f"failed: {result.id}: {cause}"


def unproven(results: Sequence[Result]) -> Iterator[str]:
    """Tests that did not fail, and yet show nothing."""
    by_id = {result.id: result for result in results}
    for result in results:
        if result.outcome == "skipped":
            yield f"skipped: {result.id}: {result.reason}"
        elif result.outcome == "blocked":
            blocker = by_id.get(f"{result.id.rpartition('::')[0]}::{result.blocked_by}")
            if not _answers_for(blocker, result):
                yield f"blocked, and by no expected failure: {result.id}: {result.reason}"
        elif result.outcome != "failed" and not _is_borne_out(result):
            yield f"{result.outcome}, which its own record does not bear out: {result.id}"


def _answers_for(blocker: Result | None, blocked: Result) -> bool:
    """A failed one is red itself. An expected failure excuses its own cause, and no other."""
    if blocker is None or blocker.outcome not in ("failed", "xfailed"):
        return False
    causes, expected = ({finding.code for finding in r.errors} for r in (blocked, blocker))
    return blocker.outcome == "failed" or (bool(causes) and causes <= expected)


def _is_borne_out(result: Result) -> bool:
    if result.outcome == "xfailed":
        return bool(result.errors)
    return (
        not result.errors and result.evidence is not None and all(c.passed for c in result.checks)
    )
