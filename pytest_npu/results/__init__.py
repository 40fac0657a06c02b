"""The results record, from which every report is generated."""

from pytest_npu.results.findings import DEFAULT_SEVERITY
from pytest_npu.results.layers import LayerAnalysis, LayerFigures, Mismatch, Slices, Widening
from pytest_npu.results.run import Results, Run, read_results
from pytest_npu.results.stage import (
    Check,
    Flip,
    Interval,
    Measurement,
    ProcessLog,
    Result,
    SinceBaseline,
)
from pytest_npu.results.terms import (
    EVIDENCE_WEAKEST_FIRST,
    STAGES,
    Evidence,
    Finding,
    Metrics,
    Outcome,
    Record,
    Scatter,
    Severity,
    Stage,
)

__all__ = [
    "DEFAULT_SEVERITY",
    "EVIDENCE_WEAKEST_FIRST",
    "STAGES",
    "Check",
    "Evidence",
    "Finding",
    "Flip",
    "Interval",
    "LayerAnalysis",
    "LayerFigures",
    "Measurement",
    "Metrics",
    "Mismatch",
    "Outcome",
    "ProcessLog",
    "Record",
    "Result",
    "Results",
    "Run",
    "Scatter",
    "Severity",
    "SinceBaseline",
    "Slices",
    "Stage",
    "Widening",
    "read_results",
]
