"""Thresholds as they are written, and how their layers resolve into the limits of a stage."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, field_validator

from pytest_npu.config.documents import Document
from pytest_npu.config.fields import Fraction
from pytest_npu.config.validation import ConfigModel, at_key
from pytest_npu.errors import Key, suggest
from pytest_npu.results import ALWAYS_ERRORS, DEFAULT_SEVERITY, Evidence, Severity, Stage

Whole = Annotated[int, Field(ge=0)]
METRIC_LIMITS = ("min", "max_drop", "max_drop_bound", "min_retained")


class TensorLimits(ConfigModel):
    min_sqnr_db: float | None = Field(default=None, description="Pooled over all samples.")
    min_sample_sqnr_db: float | None = Field(default=None, description="Of the worst sample.")
    min_cosine: Annotated[float, Field(ge=-1, le=1)] | None = None
    max_abs_error: Annotated[float, Field(ge=0)] | None = None
    max_mismatches: Whole | None = Field(default=None, description="Integer codes that may differ.")
    max_lsb: Whole | None = Field(default=None, description="Lifts an inherited max_mismatches.")


class StageLimits(TensorLimits):
    max_cpu_nodes: Whole | None = None
    max_sram_kib: Annotated[float, Field(ge=0)] | None = None
    max_cycles: Annotated[float, Field(ge=0)] | None = None
    min_fps: Annotated[float, Field(ge=0)] | None = None
    min_evidence: Evidence | None = None
    min: dict[str, Fraction | None] | None = Field(
        default=None, description="Floor of a task metric."
    )
    max_drop: dict[str, Fraction | None] | None = Field(
        default=None, description="Largest absolute drop of a task metric from the source model's."
    )
    max_drop_bound: dict[str, Fraction | None] | None = Field(
        default=None,
        description="As max_drop, for the upper end of the drop's 95% interval. "
        "Lifts an inherited max_drop.",
    )
    min_retained: dict[str, Fraction | None] | None = Field(
        default=None, description="Smallest ratio of a task metric to the source model's."
    )
    slack: dict[str, Annotated[float, Field(ge=0)] | None] = Field(
        default={}, description="How far a figure may move from its baseline; null leaves it free."
    )
    outputs: dict[str, TensorLimits] = Field(default={}, description="Limits for single outputs.")


LIMIT_NAMES = tuple(name for name in StageLimits.model_fields if name not in ("slack", "outputs"))


class Thresholds(ConfigModel):
    convert: StageLimits = StageLimits()
    quantize: StageLimits = StageLimits()
    compile: StageLimits = StageLimits()
    device: StageLimits = StageLimits()
    findings: dict[str, Severity] = Field(
        default={}, description="The severity of a finding's code."
    )

    @field_validator("findings")
    @classmethod
    def _known_codes(cls, findings: dict[str, Severity]) -> dict[str, Severity]:
        for code, severity in findings.items():
            if code not in DEFAULT_SEVERITY:
                raise at_key(code, f"unknown finding '{code}'; {suggest(code, DEFAULT_SEVERITY)}")
            if code in ALWAYS_ERRORS and severity != "error":
                raise at_key(code, f"'{code}' is always an error; use `xfail` to expect it")
        return findings


@dataclass(frozen=True)
class ThresholdSource:
    """Thresholds from one place. A case's own must all be measurable; inherited ones need not."""

    thresholds: Thresholds
    document: Document
    key: Key
    own: bool = False
    for_one_case: bool = False  # an override that names this case and no other


@dataclass(frozen=True)
class Limit:
    name: str
    subject: str | None  # the output or task metric; None for every output
    bound: Any  # None where an output is exempt
    origin: str
    own: bool
    for_one_case: bool


def resolve_limits(layers: Iterable[ThresholdSource], stage: Stage) -> list[Limit]:
    """Later layers win, also over an earlier layer's limit for a single output."""
    limits: dict[tuple[str, str | None], Limit] = {}

    def put(layer: ThresholdSource, key: Key, name: str, subject: str | None, bound: Any) -> None:
        if subject is None:
            for earlier in [entry for entry in limits if entry[0] == name]:
                del limits[earlier]
        origin = layer.document.where((*layer.key, stage, *key))
        limits[name, subject] = Limit(name, subject, bound, origin, layer.own, layer.for_one_case)

    def put_all(
        layer: ThresholdSource, key: Key, output: str | None, written: dict[str, Any]
    ) -> None:
        if written.get("max_lsb") is not None and "max_mismatches" not in written:
            put(layer, (*key, "max_lsb"), "max_mismatches", output, None)
        for metric, bound in (written.get("max_drop_bound") or {}).items():
            if bound is not None and metric not in (written.get("max_drop") or {}):
                put(layer, ("max_drop_bound", metric), "max_drop", metric, None)
        for name, bound in written.items():
            if isinstance(bound, dict):
                for metric, value in bound.items():
                    put(layer, (name, metric), name, metric, value)
            else:
                put(layer, (*key, name), name, output, bound)

    for layer in layers:
        written = getattr(layer.thresholds, stage).model_dump(exclude_unset=True)
        outputs = written.pop("outputs", {})
        put_all(layer, (), None, written)
        for output, refined in outputs.items():
            put_all(layer, ("outputs", output), output, refined)
    return list(limits.values())


def resolve_severities(layers: Iterable[ThresholdSource]) -> dict[str, Severity]:
    severities = dict(DEFAULT_SEVERITY)
    for layer in layers:
        severities |= layer.thresholds.findings
    return severities
