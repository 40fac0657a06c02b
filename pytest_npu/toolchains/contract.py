"""What the pipeline asks of a toolchain."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pytest_npu.cases.schema import Quantization
from pytest_npu.results import Evidence, Figures, Finding, Record, Stage
from pytest_npu.targets import Profile
from pytest_npu.tensors import Tensors

if TYPE_CHECKING:  # pytest's own process never loads a runtime
    from pytest_npu.models.source import Source


@dataclass(frozen=True)
class Request:
    """What a cell asks for."""

    target: Profile
    quantization: Quantization
    options: Mapping[str, Any]  # the case's, for this toolchain


@dataclass(frozen=True)
class Job:
    """What a toolchain has at hand in a child process."""

    request: Request
    folder: Path  # private, and the only place to write in
    artifacts: Mapping[Stage, Path]  # of the stages built so far
    source: Callable[[], "Source"]
    calibration: Callable[[], Iterable[Tensors]] | None


class Build(Record):
    artifact: str  # within the job's folder
    metrics: Figures = {}
    options: dict[str, Any] = {}  # those that only the build could settle
    findings: list[Finding] = []


@dataclass(frozen=True)
class Outputs:
    """One sample's outputs as real values, and the integer codes of those that have them."""

    values: Tensors
    codes: Tensors = field(default_factory=dict)


class Executor(ABC):
    evidence: ClassVar[Evidence] = "independent"

    @abstractmethod
    def run(self, samples: Iterable[Tensors]) -> Iterator[Outputs]:
        """One result for each sample, in order. It may read ahead, to work in batches."""

    def trace(self, sample: Tensors) -> Tensors:
        """Each layer's integers in execution order, by name; empty if it cannot trace."""
        return {}

    def findings(self) -> list[Finding]:
        """What it noticed while it ran."""
        return []


class Toolchain(ABC):
    """`build`, `executor` and `reference` are called in child processes, the rest in pytest's."""

    note: ClassVar[str] = ""
    """What a reader of its results should know."""
    stages: ClassVar[tuple[Stage, ...]] = ("convert", "quantize", "compile")

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = settings  # its entry in npu.yaml

    @abstractmethod
    def serves(self, target: Profile) -> bool: ...

    @abstractmethod
    def fingerprint(self) -> dict[str, str]:
        """All that identifies the software, with at least its `version`."""

    @abstractmethod
    def options(self, stage: Stage, request: Request) -> dict[str, Any]:
        """The effective options, defaults included. Raises InputError for what it cannot do."""

    def depends_on_target(self, stage: Stage) -> bool:
        """If not, and the options are equal, targets share the stage's artifact."""
        return True

    @abstractmethod
    def build(self, stage: Stage, job: Job) -> Build: ...

    @abstractmethod
    def executor(self, stage: Stage, job: Job) -> Executor:
        """Runs the stage's artifact."""

    def reference(self, job: Job) -> Executor:
        """The fixed-point reference, with which the compiled binary must agree."""
        return self.executor("quantize", job)
