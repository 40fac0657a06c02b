"""Tells where a data set is too small to say whether a budget is kept."""

from collections.abc import Iterator, Sequence

from pytest_npu.judge.intervals import LEAST_BOOTSTRAP_SAMPLES, samples_needed
from pytest_npu.results import Check, Finding, Interval, Measurement
from pytest_npu.results.metrics import source_score


def interval_text(interval: Interval) -> str:
    if interval.method == "too-few-samples":
        return f"no interval, as that takes {LEAST_BOOTSTRAP_SAMPLES} samples"
    return f"95% interval {interval.low:.3g} to {interval.high:.3g}"


def unresolvable_budgets(checks: Sequence[Check], measured: Measurement) -> Iterator[Finding]:
    """A budget of zero is a demand on these very samples, which no number of them could prove."""
    told = set()
    for check in checks:
        metric, budget = check.subject or "", _budget(check, measured)
        interval = measured.intervals.get(metric)
        if interval is None or budget <= 0 or metric in told:
            continue
        # Either the samples could not show even a drop of nothing to be within the budget, or
        # their number alone fails a drop that is within it.
        too_wide = interval.high - interval.drop > budget
        room = budget - interval.drop if check.limit == "max_drop_bound" else 0
        if interval.low <= budget < interval.high and (too_wide or room > 0):
            told.add(metric)
            needed = samples_needed(
                metric, interval, measured.samples, room if room > 0 else budget
            )
            about = "at least" if interval.method == "too-few-samples" else "about"
            enough = f"{about} {needed} samples would" if needed else "nor could ten million"
            yield Finding(
                code="budget-unresolvable",
                message=f"{measured.samples} samples cannot resolve a drop of {budget:.3g} in "
                f"{metric} ({check.origin}); {enough}. The drop is {interval.drop:.3g} "
                f"({interval_text(interval)})",
                hint="evaluate on more samples, or widen the budget",
            )


def _budget(check: Check, measured: Measurement) -> float:
    """The drop that a limit allows."""
    if check.limit == "min_retained":
        return (1 - float(check.bound)) * abs(source_score(check.subject or "", measured.metrics))
    return float(check.bound) if check.limit in ("max_drop", "max_drop_bound") else 0
