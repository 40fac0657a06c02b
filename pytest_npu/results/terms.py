"""The words and codes that results are made of."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

Stage = Literal["convert", "quantize", "compile", "device"]
Outcome = Literal["passed", "failed", "blocked", "xfailed", "skipped"]
Evidence = Literal["build-only", "same-simulator", "independent"]
Severity = Literal["error", "warning", "ignore"]
Metrics = dict[str, int | float]
Scatter = dict[str, list[tuple[float, float]]]
"""For each output, some of its values: the reference's, and the tested one's."""

STAGES: tuple[Stage, ...] = get_args(Stage)
EVIDENCE_WEAKEST_FIRST: tuple[Evidence, ...] = get_args(Evidence)
TASK_METRICS = ("top1", "top5", "map", "map50", "miou", "pixel_accuracy", "agreement")
FLOAT_NOISE_DB = 100.0
"""Above this, SQNR tells of the CPU's order of additions, and nothing of the model."""

ALWAYS_ERRORS = (
    "limit-missed", "bit-mismatch", "crash", "timeout", "toolchain-error", "bad-input",
    "unexpected-pass",
)  # fmt: skip
_ERRORS = (
    "nondeterministic", "target-mismatch", "option-ignored", "no-offload",
    "prequantized-unsupported", "reference-at-chance", "output-collapsed", "output-constant",
    "output-non-finite", "output-order", "output-shape", "baseline-regressed",
)  # fmt: skip
_WARNINGS = (
    "budget-unresolvable", "cpu-fallback", "memory-fit", "requantized", "bias-overflow",
    "calibration-small", "calibration-overlap", "input-range", "output-saturated",
    "baseline-stale", "scale-mismatch", "limit-unused",
)  # fmt: skip
DEFAULT_SEVERITY: dict[str, Severity] = {
    **dict.fromkeys(ALWAYS_ERRORS + _ERRORS, "error"),
    **dict.fromkeys(_WARNINGS, "warning"),
    "baseline-missing": "ignore",
}


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class Finding(Record):
    code: str
    severity: Severity = "error"  # the judge has the last word
    node: str | None = None
    message: str
    hint: str | None = None
