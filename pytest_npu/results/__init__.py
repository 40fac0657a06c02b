"""The results record, from which every report is drawn."""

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
    ALWAYS_ERRORS,
    DEFAULT_SEVERITY,
    EVIDENCE_WEAKEST_FIRST,
    STAGES,
    TASK_METRICS,
    Evidence,
    Figures,
    Finding,
    Outcome,
    Record,
    Scatter,
    Severity,
    Stage,
)

__all__ = [
    "ALWAYS_ERRORS",
    "DEFAULT_SEVERITY",
    "EVIDENCE_WEAKEST_FIRST",
    "STAGES",
    "TASK_METRICS",
    "Check",
    "Evidence",
    "Figures",
    "Finding",
    "Flip",
    "Interval",
    "LayerAnalysis",
    "LayerFigures",
    "Measurement",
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
