"""The basic types of results."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

Stage = Literal["convert", "quantize", "compile", "device"]
Outcome = Literal["passed", "failed", "blocked", "xfailed", "skipped"]
Evidence = Literal["build-only", "same-simulator", "independent"]
Severity = Literal["error", "warning", "ignore"]
Metrics = dict[str, int | float]
Scatter = dict[str, list[tuple[float, float]]]
"""For each output, some pairs of a reference value and a tested value."""

STAGES: tuple[Stage, ...] = get_args(Stage)
EVIDENCE_WEAKEST_FIRST: tuple[Evidence, ...] = get_args(Evidence)


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class Finding(Record):
    code: str
    severity: Severity = "error"  # the verdict sets the final value
    node: str | None = None
    message: str
    hint: str | None = None
