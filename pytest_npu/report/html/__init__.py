"""A run, as one page that works offline."""

from html import escape

from pytest_npu.report.matrix import matrix_text
from pytest_npu.results import Results


def html_report(results: Results) -> str:
    text = matrix_text(results.results, 120) if results.results else "no results"
    return f'<!doctype html><meta charset="utf-8"><pre>{escape(text)}</pre>\n'
