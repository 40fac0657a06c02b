"""thresholds.yaml, and the shipped defaults beneath it."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path

from pytest_npu.config.documents import read_document
from pytest_npu.config.limits import METRIC_LIMITS, Thresholds, ThresholdSource
from pytest_npu.config.matching import Coordinates, Match
from pytest_npu.config.targets import Catalogue
from pytest_npu.config.validation import ConfigModel, validate
from pytest_npu.errors import InputError, UsageError, suggest
from pytest_npu.results import STAGES, TASK_METRICS


class Override(Thresholds):
    match: Match


class ThresholdsFile(ConfigModel):
    defaults: Thresholds = Thresholds()
    overrides: list[Override] = []


class ProjectThresholds:
    def __init__(self, path: Path | None, catalogue: Catalogue) -> None:
        self._layers: list[tuple[Match, ThresholdSource]] = []
        if path is None:
            return
        document = read_document(path)
        written = validate(ThresholdsFile, document.data, document.where)
        self._layers.append((Match(), ThresholdSource(written.defaults, document, ("defaults",))))
        for index, override in enumerate(written.overrides):
            self._layers.append(
                (override.match, ThresholdSource(override, document, ("overrides", index)))
            )
            place = document.where(("overrides", index, "match", "target"))
            check_targets(override.match.target or [], catalogue, place)
        for _, layer in self._layers:
            check_metric_names(layer, TASK_METRICS)

    def toolchain_patterns(self) -> list[tuple[str, str]]:
        """Each with its place."""
        return [
            (pattern, layer.document.where((*layer.key, "match", "toolchain")))
            for match, layer in self._layers
            for pattern in match.toolchain or []
        ]

    def sources(self, cell: Coordinates) -> list[ThresholdSource]:
        return [
            replace(layer, for_one_case=match.case == [cell.case])
            for match, layer in self._layers
            if match.holds(cell)
        ]


def check_targets(patterns: list[str], catalogue: Catalogue, place: str) -> None:
    for pattern in patterns:
        try:
            catalogue.match(pattern)
        except UsageError as error:
            raise UsageError(f"{place}: {error}") from None


def check_metric_names(layer: ThresholdSource, known: Collection[str]) -> None:
    """A misspelt metric would be a limit that never applies."""
    for stage in STAGES:
        for limit in METRIC_LIMITS:
            for metric in getattr(getattr(layer.thresholds, stage), limit) or {}:
                place = layer.document.where((*layer.key, stage, limit, metric))
                if stage in ("compile", "device"):
                    raise InputError(f"{place}: task metrics are measured at convert and quantize")
                if metric not in known:
                    raise InputError(
                        f"{place}: unknown metric '{metric}'; {suggest(metric, known)}"
                    )


@cache
def shipped_layers(*, labelled: bool) -> tuple[ThresholdSource, ...]:
    document = read_document(Path(__file__).with_name("defaults.yaml"))
    document = replace(document, path=Path("pytest_npu/config/defaults.yaml"))  # wherever it lies
    sections = ("always", "with_labels" if labelled else "without_labels")
    return tuple(
        ThresholdSource(Thresholds.model_validate(document.data[name]), document, (name,))
        for name in sections
    )
