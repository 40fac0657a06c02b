"""A stage's metrics, each beside its source, its baseline and its limits."""

from dataclasses import dataclass

from pytest_npu.report.figures import check_bound, check_value, interval_text
from pytest_npu.results import Result
from pytest_npu.results.metrics import (
    SOURCE_SUFFIX,
    metric_named,
    metric_of_limit,
    without_source_scores,
)


@dataclass(frozen=True)
class MetricRow:
    name: str
    value: str
    source: str
    baseline: str
    limits: list[str]
    interval: str
    missed: bool

    @property
    def is_compared(self) -> bool:
        return bool(self.source or self.baseline or self.limits or self.interval)


def figure_rows(result: Result) -> list[MetricRow]:
    """A row for each metric: first those that missed a limit, then the task metrics."""
    rows = []
    regressed = result.since_baseline.regressed if result.since_baseline else []
    for name in sorted(
        without_source_scores(result.metrics), key=lambda n: n not in result.intervals
    ):
        checks = [
            check
            for check in result.checks
            if name == (metric_of_limit(check.limit) or check.subject)
        ]
        checks.sort(key=lambda check: check.passed)
        source = result.metrics.get(name + SOURCE_SUFFIX)
        stored = (result.baseline or {}).get(name)
        value = result.metrics[name]
        of_tensors = [check for check in checks if check.subject != name and check.value == value]
        limits = list(dict.fromkeys(f"{check.limit} {check_bound(check)}" for check in checks))
        rows.append(
            MetricRow(
                name=name,
                value=check_value(of_tensors[0]) if of_tensors else metric_named(name).text(value),
                source="" if source is None else metric_named(name).text(source),
                baseline="" if stored is None else metric_named(name).text(stored),
                limits=[*limits[:3], "…"] if len(limits) > 3 else limits,
                interval=interval_text(result.intervals[name]) if name in result.intervals else "",
                missed=name in regressed or not all(check.passed for check in checks),
            )
        )
    return sorted(rows, key=lambda row: not row.missed)
