"""The closing table of cases against targets, and the warnings beneath it."""

from collections import defaultdict
from collections.abc import Sequence

from tabulate import tabulate

from pytest_npu.errors import some
from pytest_npu.report.failure import finding_line, printable
from pytest_npu.results import STAGES, Result

MAX_WARNINGS = 12
MAIN_METRICS = ("top1", "map", "miou", "agreement")
_WORDS = {"failed": "FAIL", "blocked": "BLOCKED", "xfailed": "xfail", "skipped": "skip"}


def matrix_text(results: Sequence[Result], width: int) -> str:
    """Targets that do not fit the width go on in another table."""
    rows: dict[tuple[str, str, str], dict[str, list[Result]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for result in results:
        rows[result.case, result.variant, result.toolchain][result.target].append(result)

    def table(targets: list[str]) -> str:
        body = []
        for (case, variant, toolchain), cells in rows.items():
            if cells.keys() & targets:
                metric, source = _source_figure([r for cell in cells.values() for r in cell])
                name = printable(case if variant == "default" else f"{case} {variant}")
                texts = [_cell_text(cells.get(target, []), metric) for target in targets]
                body.append([name, toolchain, source, *texts])
        return tabulate(body, ["case", "toolchain", "source", *targets], disable_numparse=True)

    groups: list[list[str]] = [[]]
    for target in dict.fromkeys(result.target for result in results):
        if groups[-1] and max(map(len, table([*groups[-1], target]).splitlines())) > width:
            groups.append([])
        groups[-1].append(target)
    return "\n\n".join(map(table, groups))


def _source_figure(results: list[Result]) -> tuple[str | None, str]:
    for result in sorted(results, key=lambda result: result.stage != "quantize"):
        for name in MAIN_METRICS:
            if name in result.metrics:
                return name, f"{name} {result.metrics.get(f'{name}_reference', 1):.3f}"
    return None, ""


def _cell_text(results: list[Result], metric: str | None) -> str:
    if not results:
        return "-"
    results = sorted(results, key=lambda result: STAGES.index(result.stage))
    words = ["ok"]
    for outcome, word in _WORDS.items():
        stages = [result.stage for result in results if result.outcome == outcome]
        if stages and not (outcome == "blocked" and any(r.outcome == "xfailed" for r in results)):
            words = [word, ",".join(stages)]
            break
    for result in results:
        figures = result.metrics
        if result.stage == "quantize" and metric in figures:
            words.append(f"{figures[metric]:.3f}")
        if result.stage == "quantize" and "sqnr_db" in figures:
            words.append(f"{figures['sqnr_db']:.1f}dB")
        if result.stage == "compile" and "mismatches" in figures:
            words.append(f"{figures['mismatches']} differ" if figures["mismatches"] else "exact")
    weaker = {r.evidence for r in results if r.evidence and r.evidence != "independent"}
    return " ".join([*words, *(f"({evidence})" for evidence in sorted(weaker))])


def warning_lines(results: Sequence[Result], *, verbose: bool) -> list[str]:
    """One line for each case and code, unless verbose."""
    groups: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for result in results:
        for finding in result.findings:
            if finding.severity == "warning":
                line = finding_line(finding)
                groups[result.case, line if verbose else finding.code].append((result.target, line))
    lines = []
    for (case, _), found in groups.items():
        first = found[0][1]
        targets = some(dict.fromkeys(target for target, line in found if line == first), 3)
        others = len({line for _, line in found}) - 1
        more = f" (and {others} like it; see -v)" if others else ""
        lines.append(f"warning: {printable(case)} on {targets}: {first}{more}")
    if verbose or len(lines) <= MAX_WARNINGS:
        return lines
    return [*lines[:MAX_WARNINGS], f"and {len(lines) - MAX_WARNINGS} more warnings; see -v"]
