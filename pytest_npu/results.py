"""The results record, from which every report is drawn."""

from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict

Stage = Literal["convert", "quantize", "compile", "device"]
Outcome = Literal["passed", "failed", "blocked", "xfailed", "skipped"]
Evidence = Literal["build-only", "same-simulator", "independent"]
Severity = Literal["error", "warning", "ignore"]
Figures = dict[str, int | float]
Scatter = dict[str, list[tuple[float, float]]]
"""For each output, some of its values: the reference's, and the tested one's."""

STAGES: tuple[Stage, ...] = get_args(Stage)
EVIDENCE_WEAKEST_FIRST: tuple[Evidence, ...] = get_args(Evidence)
TASK_METRICS = ("top1", "top5", "map", "map50", "miou", "pixel_accuracy", "agreement")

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
    "baseline-stale",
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


class Check(Record):
    """One limit, held against one figure."""

    limit: str
    subject: str | None = None  # an output's or a task metric's name
    value: int | float | str
    bound: int | float | str
    origin: str  # file:line
    passed: bool


class ProcessLog(Record):
    path: str
    telling: str | None = None  # its first telling line
    meaning: str | None = None  # of that line, where it is known
    tail: list[str]
    replay: str


class Mismatch(Record):
    """The first layer, in execution order, on which two executions differ."""

    layer: str
    tensor: str
    operator: str | None = None
    attributes: dict[str, Any] = {}
    inputs_identical: bool | None = None  # None where its inputs were not seen
    count: int
    elements: int
    max_lsb: int | None = None
    pattern: str | None = None


class Slices(Record):
    axis: int
    indices: list[int]


class LayerFigures(Record):
    """A layer is the nodes between the tensors that a toolchain traces."""

    name: str
    operator: str
    tensor: str
    nodes: list[str] = []
    inputs: list[str] = []  # the traced tensors that it reads
    macs: int = 0
    sqnr_db: float = 0  # against the float model
    inherited_sqnr_db: float = 0  # of the float layer on the toolchain's inputs
    own_sqnr_db: float = 0  # against that
    impact_sqnr_db: float | None = None  # of the worst output, with only this layer's own error
    bits: int | None = None
    step: float | None = None
    saturated: float | None = None
    channels: int | None = None
    flat_channels: int | None = None  # that vary by less than a step


class Widening(Record):
    """What rebuilding with some layers in 16 bits did to the worst output."""

    layers: list[str]
    sqnr_db_before: float
    sqnr_db: float
    confirms: bool


class LayerAnalysis(Record):
    samples: int = 0
    layers: list[LayerFigures] = []
    suspects: list[str] = []
    widening: Widening | None = None
    note: str | None = None


class Measurement(Record):
    """What comparing two executions found. It is cached; the verdict on it never is."""

    compared: list[str]
    samples: int
    evidence: Evidence
    metrics: Figures = {}
    outputs: dict[str, Figures] = {}
    layers: Figures = {}  # of the integers between input and outputs
    findings: list[Finding] = []
    first_bad_layer: str | None = None
    mismatch: Mismatch | None = None
    collapsed: dict[str, Slices] = {}
    scatter: Scatter = {}
    output_digest: str | None = None
    labelled: bool = False
    source_is_quantized: bool = False


class Result(Record):
    """What one stage of one cell came to."""

    id: str
    case: str
    target: str
    variant: str
    toolchain: str
    stage: Stage
    outcome: Outcome
    reason: str | None = None  # why it is blocked, skipped or expected to fail
    blocked_by: Stage | None = None
    compared: list[str] = []
    samples: int = 0
    evidence: Evidence | None = None
    metrics: Figures = {}
    outputs: dict[str, Figures] = {}
    checks: list[Check] = []
    findings: list[Finding] = []
    first_bad_layer: str | None = None
    mismatch: Mismatch | None = None
    layer_analysis: LayerAnalysis | None = None
    scatter: Scatter = {}
    output_digest: str | None = None
    options: dict[str, Any] = {}
    toolchain_version: str | None = None
    toolchain_fingerprint: dict[str, str] = {}
    fingerprints: dict[str, str] = {}
    artifact: str | None = None
    log: ProcessLog | None = None
    cached: bool = False

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


class Run(Record):
    complete: bool
    shard: str | None = None
    planned: list[str]
    deselected: list[str]
    errors: list[str] = []  # cases and options that could not be read
    inputs: dict[str, str] = {}
    environment: dict[str, str] = {}


class Results(Record):
    format: Literal[1] = 1
    run: Run
    results: list[Result]
