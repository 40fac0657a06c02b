"""A run, short enough for a pull-request comment."""

from pytest_npu.report.matrix import matrix_text
from pytest_npu.results import Results


def markdown_report(results: Results, against: Results | None = None) -> str:
    lines = matrix_text(results.results, 120).splitlines() if results.results else ["no results"]
    return "".join(f"    {line}\n" for line in lines)
