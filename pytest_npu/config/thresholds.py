"""thresholds.yaml, and the default limits that it overrides."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path

from pytest_npu.config.documents import read_document
from pytest_npu.config.limits import Thresholds, ThresholdSource
from pytest_npu.config.matching import Coordinates, Match
from pytest_npu.config.targets import Catalogue
from pytest_npu.config.validation import ConfigModel, validate
from pytest_npu.errors import InputError, UsageError, suggest
from pytest_npu.results import STAGES
from pytest_npu.results.metrics import TASK_LIMITS, TASK_METRICS, TASKS


class Override(Thresholds):
    match: Match


class ThresholdsFile(ConfigModel):
    defaults: Thresholds = Thresholds()
    overrides: list[Override] = []


class ProjectThresholds:
    def __init__(self, path: Path | None, catalogue: Catalogue) -> None:
        self.path = path
        self.entries: list[tuple[Match, ThresholdSource]] = []
        if path is None:
            return
        document = read_document(path)
        written = validate(ThresholdsFile, document.data, document.where)
        self.entries.append((Match(), ThresholdSource(written.defaults, document, ("defaults",))))
        for index, override in enumerate(written.overrides):
            source = ThresholdSource(override, document, ("overrides", index))
            self.entries.append((override.match, source))
            place = document.where(("overrides", index, "match", "target"))
            check_targets(override.match.target or [], catalogue, place)
        for _, source in self.entries:
            check_metric_names(source, TASK_METRICS)

    def toolchain_patterns(self) -> list[tuple[str, str]]:
        """Each pattern in `match.toolchain`, with its file and line."""
        return [
            (pattern, source.document.where((*source.key, "match", "toolchain")))
            for match, source in self.entries
            for pattern in match.toolchain or []
        ]

    def defaults(self) -> list[ThresholdSource]:
        """The sources that apply to every cell."""
        return [source for match, source in self.entries if not match.model_dump(exclude_none=True)]

    def sources(self, cell: Coordinates) -> list[ThresholdSource]:
        return [
            replace(source, for_one_case=match.case == [cell.case])
            for match, source in self.entries
            if match.holds(cell)
        ]


def check_targets(patterns: list[str], catalogue: Catalogue, place: str) -> None:
    for pattern in patterns:
        try:
            catalogue.match(pattern)
        except UsageError as error:
            raise UsageError(f"{place}: {error}") from None


def check_metric_names(source: ThresholdSource, known: Collection[str]) -> None:
    """Refuses a limit on an unknown task metric, since it would never apply."""
    for stage in STAGES:
        for limit in TASK_LIMITS:
            for metric in getattr(getattr(source.thresholds, stage), limit) or {}:
                place = source.document.where((*source.key, stage, limit, metric))
                if stage in ("compile", "device"):
                    raise InputError(f"{place}: task metrics are measured at convert and quantize")
                if metric not in known:
                    raise InputError(
                        f"{place}: unknown metric '{metric}'; {suggest(metric, known)}"
                    )


def default_sources(*, labelled: bool) -> tuple[ThresholdSource, ...]:
    return default_source("always"), default_source("with_labels" if labelled else "without_labels")


@cache
def default_source(section: str) -> ThresholdSource:
    """A section of defaults.yaml, with each task's budget filled in."""
    document = read_document(Path(__file__).with_name("defaults.yaml"))
    document = replace(document, path=Path("pytest_npu/config/defaults.yaml"))
    budgets = document.data["with_labels"]["quantize"]["max_drop"]
    budgets.update({task.main_metric: task.budget for task in TASKS.values()})
    return ThresholdSource(Thresholds.model_validate(document.data[section]), document, (section,))
