"""The table of cases and targets at the end of a run, and the warnings below it."""

from collections import defaultdict
from collections.abc import Sequence

from tabulate import tabulate

from pytest_npu.errors import format_list
from pytest_npu.report.cells import CellResults, rows_of
from pytest_npu.report.failure import finding_line, one_line
from pytest_npu.results import Result

MAX_WARNINGS = 12
_WORDS = {
    "failed": "FAIL",
    "blocked": "BLOCKED",
    "unfinished": "not run:",
    "xfailed": "xfail",
    "skipped": "skip",
}


def matrix_text(results: Sequence[Result], width: int) -> str:
    """The matrix. Targets that do not fit the width continue in another table."""
    rows = [(row, *row.source) for row in rows_of(results)]

    def table(targets: list[str]) -> str:
        body = [
            [
                *map(one_line, (row.name, row.toolchain, source)),
                *(cell_text(row.cells.get(target), metric) for target in targets),
            ]
            for row, metric, source in rows
            if row.cells.keys() & targets
        ]
        headers = ["case", "toolchain", "source", *map(one_line, targets)]
        return tabulate(body, headers, disable_numparse=True)

    groups: list[list[str]] = [[]]
    for target in dict.fromkeys(result.target for result in results):
        if groups[-1] and max(map(len, table([*groups[-1], target]).splitlines())) > width:
            groups.append([])
        groups[-1].append(target)
    return "\n\n".join(map(table, groups))


def cell_status(cell: CellResults) -> str:
    outcome = cell.outcome
    return f"{_WORDS[outcome]} {','.join(cell.stages_that(outcome))}" if outcome in _WORDS else "ok"


def cell_text(cell: CellResults | None, metric: str | None) -> str:
    if cell is None:
        return "-"
    weaker = (f"({evidence})" for evidence in cell.weaker_evidence)
    return " ".join([cell_status(cell), *cell.summary(metric), *weaker])


def warning_lines(results: Sequence[Result], *, verbose: bool) -> list[str]:
    """One line for each case and code, unless verbose."""
    groups: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for result in results:
        for finding in result.findings:
            if finding.severity == "warning":
                line = finding_line(finding)
                groups[result.case, line if verbose else finding.code].append((result.target, line))
    lines = []
    for (case, _), group in groups.items():
        first = group[0][1]
        targets = format_list(dict.fromkeys(target for target, line in group if line == first), 3)
        others = len({line for _, line in group}) - 1
        more = f" (and {others} similar; see -v)" if others else ""
        lines.append(one_line(f"warning: {case} on {targets}: {first}{more}"))
    if verbose or len(lines) <= MAX_WARNINGS:
        return lines
    return [*lines[:MAX_WARNINGS], f"and {len(lines) - MAX_WARNINGS} more warnings; see -v"]
