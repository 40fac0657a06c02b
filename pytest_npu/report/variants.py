"""Effective options, and how those of two variants differ."""

import json
from collections.abc import Mapping
from typing import Any

from pytest_npu.report.cells import CellResults

_UNSET = "(not set)"


def flat_options(options: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in options.items():
        if isinstance(value, Mapping) and value:
            flat |= flat_options(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = json.dumps(value, ensure_ascii=False, default=str)
    return flat


def option_differences(one: CellResults, other: CellResults) -> list[tuple[str, str, str]] | None:
    """Name and both values, at the last stage that both measured; None if there is none."""
    for stage, result in reversed(one.results.items()):
        twin = other.results.get(stage)
        if stage != "convert" and twin and result.evidence and twin.evidence:
            ours, theirs = flat_options(result.options), flat_options(twin.options)
            rows = [(n, ours.get(n, _UNSET), theirs.get(n, _UNSET)) for n in ours | theirs]
            return [row for row in rows if row[1] != row[2]]
    return None
