"""What pytest's process and a child say to each other, through files in the child's folder."""

from typing import Any, Literal

from pytest_npu.config.schema import Settings
from pytest_npu.config.targets import Profile
from pytest_npu.results import Finding, Record, Stage

ORDER_FILE = "job.json"
REPLY_FILE = "reply.json"
LOG_FILE = "log.txt"
EXACTNESS_SAMPLES = 16  # compared at compile and device, unless `stages` says otherwise

JobKind = Literal[
    "model", "evaluation", "calibration", "source", "build", "measure", "recording", "emulation",
    "device", "ranges", "layers", "check",
]  # fmt: skip


class Order(Record):
    kind: JobKind
    stage: Stage
    arguments: dict[str, Any]
    root: str  # the child reads npu.yaml itself, so that its secrets are written nowhere
    case_folder: str
    settings: Settings
    target: Profile
    toolchain: str
    fingerprint: dict[str, str]
    folders: dict[str, str]  # of earlier jobs, by kind
    artifacts: dict[Stage, str]
    shared_folder: str


class Reply(Record):
    """A record or a problem. A child that leaves neither has failed, whatever its exit status."""

    record: dict[str, Any] | None = None
    reads: dict[str, str] = {}
    problem: Finding | None = None
    key: list[str | int] | None = None  # where in the case bad input is named


class Survey(Record):
    """What an input holds at the time of this run."""

    digest: str
    labels_digest: str | None = None
    sample_digests: list[str] = []


class SourceRun(Record):
    format: str
    node_names: list[str]
    ranges: dict[str, list[float]]


class InputRanges(Record):
    ranges: dict[str, list[float]]


class Findings(Record):
    findings: list[Finding]
