"""Formats the result of `diff` for the terminal."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from tabulate import tabulate

from pytest_npu.errors import format_list
from pytest_npu.judge.verdict import number
from pytest_npu.regression.changes import ResultsDifference
from pytest_npu.report.failure import mismatch_lines, printable
from pytest_npu.tools.diff.record import DumpDifference, LayerDifference

_WIDEST = 48


def _line(text: str) -> str:
    return printable(text).replace("\n", "\\n").encode(errors="backslashreplace").decode()


def _short(text: str) -> str:
    """Shortens a long name. The JSON has the full one."""
    half = (_WIDEST - 3) // 2
    return text if len(text) <= _WIDEST else f"{text[:half]}...{text[-half:]}"


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Formats a table, without its empty columns."""
    cells = [[_line(cell) for cell in row] for row in rows]
    used = [index for index in range(len(headers)) if any(row[index] for row in cells)]
    body = [[row[index] for index in used] for row in cells]
    return [*tabulate(body, [headers[i] for i in used], disable_numparse=True).split("\n"), ""]


def _one_sided(result: DumpDifference | ResultsDifference) -> list[str]:
    sides = ("A", result.only_in_a), ("B", result.only_in_b)
    return [
        f"only in {side}: {format_list(map(_short, names), 12)}" for side, names in sides if names
    ]


def _decibels(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}"


def dumps_text(result: DumpDifference) -> str:
    layers = result.layers
    if result.mismatch is None:
        verdict = "same:"
        if result.missing:
            verdict = f"different: one side lacks {len(result.missing)} tensor(s);"
        summary = f"{verdict} the {len(layers)} layer(s) in both are identical"
        return "\n".join(map(_line, [summary, *_one_sided(result), *result.notes]))
    at = next(i for i, row in enumerate(layers) if row.tensor == result.mismatch.tensor)
    is_exact = result.mode == "exact"
    headers = [" ", "layer", "operator", "differ", "LSB", "SQNR dB", "own dB", "at outputs dB"]
    # After the first bit mismatch nearly all layers differ, so only its neighbours are shown.
    shown = layers[max(at - 3, 0) : at + 6] if is_exact else layers
    lines = _table(headers, (_row(row, row is layers[at], is_exact) for row in shown))
    differing = sum(bool(row.mismatches) for row in layers)
    order = f", in the order of {result.order}" if result.order else ""
    lines += [f"different: {differing} of {len(layers)} layer(s){order}", *_one_sided(result)]
    first, *rest = mismatch_lines(result.mismatch)
    if not is_exact:
        rest = _loss_lines(layers[at]) + list(filter(None, [result.mismatch.pattern]))
    elif at and result.mismatch.inputs_identical is None:
        rest.append(f"the {at} layer(s) before it are identical")
    lines += [f"first bad layer: {first}", *(f"  {line}" for line in rest), *result.notes]
    return "\n".join(map(_line, lines))


def _row(row: LayerDifference, is_bad: bool, is_exact: bool) -> list[str]:
    return [
        ">" if is_bad else "",
        _short(row.layer),
        row.operator or "",
        f"{row.mismatches} of {row.elements}" if is_exact else "",
        str(row.max_lsb or "") if is_exact else "",
        _decibels(row.sqnr_db) if row.mismatches else "same",
        _decibels(row.own_sqnr_db),
        _decibels(row.output_sqnr_db),
    ]


def _loss_lines(row: LayerDifference) -> list[str]:
    if row.output_sqnr_db is None:
        return [f"its output has an SQNR of {row.sqnr_db:.1f} dB"]
    return [
        f"with only its own error, the model's outputs have an SQNR of {row.output_sqnr_db:.1f} dB"
    ]


def _value(value: Any, other: Any) -> str:
    if isinstance(value, float):
        return number(value, float(number(other)) if isinstance(other, float) else None)
    text = "-" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text if len(text) < 4 * _WIDEST else _short(text)


def results_text(result: ResultsDifference) -> str:
    lines = []
    for cell, changes in groupby(result.differences, lambda change: change.cell):
        rows = ([c.stage or "", c.name, _value(c.a, c.b), _value(c.b, c.a)] for c in changes)
        lines += ["the run" if cell is None else cell, *_table(["stage", "what", "A", "B"], rows)]
    verdict = "same" if result.same else f"different: {len(result.differences)} difference(s)"
    lines += [f"{verdict} in the {result.compared} test(s) that both have", *_one_sided(result)]
    return "\n".join(map(_line, lines))
