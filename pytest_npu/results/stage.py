"""What one stage of one cell measured, and its result."""

from typing import Any, Literal

from pytest_npu.ids import StageId
from pytest_npu.results.layers import LayerAnalysis, Mismatch, Slices
from pytest_npu.results.terms import Evidence, Finding, Metrics, Outcome, Record, Scatter, Stage


class Check(Record):
    """One limit, checked against one value."""

    limit: str
    subject: str | None = None  # an output's or a task metric's name
    value: int | float | str
    bound: int | float | str
    origin: str  # file:line
    passed: bool


class ProcessLog(Record):
    path: str
    telling: str | None = None  # its first error line
    meaning: str | None = None  # of that line, where it is known
    tail: list[str]
    replay: str


class Interval(Record):
    """A task metric's drop from the source model's, with its paired 95% interval."""

    drop: float
    low: float
    high: float
    method: Literal["exact", "bootstrap", "too-few-samples"]
    lost: int | None = None  # for a metric that counts samples: those only the source has right
    gained: int | None = None


class Flip(Record):
    """A sample on which the two models differ. Without labels, the source counts as correct."""

    sample: str  # relative to the case
    change: Literal["lost", "gained"]
    source: str
    tested: str


class SinceBaseline(Record):
    changed: list[str] = []  # fingerprints, by name
    regressed: list[str] = []  # figures beyond their slack
    improved: list[str] = []


class Measurement(Record):
    """The comparison of two executions. It is cached; the verdict never is."""

    compared: list[str]
    samples: int
    evidence: Evidence
    metrics: Metrics = {}
    outputs: dict[str, Metrics] = {}
    intervals: dict[str, Interval] = {}
    flipped: list[Flip] = []
    layers: Metrics = {}  # of the inner layers together
    findings: list[Finding] = []
    first_bad_layer: str | None = None
    mismatch: Mismatch | None = None
    collapsed: dict[str, Slices] = {}
    scatter: Scatter = {}
    output_digest: str | None = None
    hooks_digest: str | None = None
    labelled: bool = False
    source_is_quantized: bool = False


class Result(Record):
    """The result of one stage of one cell."""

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
    metrics: Metrics = {}
    outputs: dict[str, Metrics] = {}
    intervals: dict[str, Interval] = {}  # by task metric
    flipped: list[Flip] = []  # at most 25 lost, then at most 25 gained
    baseline: dict[str, float] | None = None  # the stored figures, by the names in `metrics`
    since_baseline: SinceBaseline | None = None
    checks: list[Check] = []
    findings: list[Finding] = []
    first_bad_layer: str | None = None
    mismatch: Mismatch | None = None
    layer_analysis: LayerAnalysis | None = None
    source_is_quantized: bool = False  # set at `convert`
    scatter: Scatter = {}
    output_digest: str | None = None
    options: dict[str, Any] = {}
    toolchain_version: str | None = None
    toolchain_note: str | None = None  # what a reader of its figures should know
    toolchain_fingerprint: dict[str, str] = {}
    fingerprints: dict[str, str] = {}
    artifact: str | None = None
    log: ProcessLog | None = None
    cached: bool = False
    duration: float | None = None  # in seconds

    @property
    def cell_id(self) -> str:
        return StageId.parse(self.id).cell_id

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]
