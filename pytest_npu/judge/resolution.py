"""Warns when a data set is too small to show whether a budget is met."""

from collections.abc import Iterator, Sequence

from pytest_npu.judge.intervals import LEAST_BOOTSTRAP_SAMPLES, samples_needed
from pytest_npu.results import Check, Finding, Interval, Measurement
from pytest_npu.results.metrics import source_score


def interval_text(interval: Interval) -> str:
    if interval.method == "too-few-samples":
        return f"an interval needs at least {LEAST_BOOTSTRAP_SAMPLES} samples"
    return f"95% interval {interval.low:.3g} to {interval.high:.3g}"


def unresolvable_budgets(checks: Sequence[Check], measured: Measurement) -> Iterator[Finding]:
    """One finding for each such metric. A budget of zero is about these samples only."""
    reported = set()
    for check in checks:
        metric, budget = check.subject or "", _budget(check, measured)
        interval = measured.intervals.get(metric)
        if interval is None or budget <= 0 or metric in reported:
            continue
        # Either even a drop of zero could not be shown to be within the budget, or the drop is
        # within it and only the interval's width fails the check.
        too_wide = interval.high - interval.drop > budget
        room = budget - interval.drop if check.limit == "max_drop_bound" else 0
        if interval.low <= budget < interval.high and (too_wide or room > 0):
            reported.add(metric)
            needed = samples_needed(
                metric, interval, measured.samples, room if room > 0 else budget
            )
            about = "at least" if interval.method == "too-few-samples" else "about"
            enough = f"{about} {needed}" if needed else "more than 10 million"
            yield Finding(
                code="budget-unresolvable",
                message=f"{measured.samples} samples cannot resolve a drop of {budget:.3g} in "
                f"{metric} ({check.origin}); {enough} samples would be needed. "
                f"The drop is {interval.drop:.3g} ({interval_text(interval)})",
                hint="evaluate on more samples, or allow a larger drop",
            )


def _budget(check: Check, measured: Measurement) -> float:
    """The drop that a limit allows."""
    if check.limit == "min_retained":
        return (1 - float(check.bound)) * abs(source_score(check.subject or "", measured.metrics))
    return float(check.bound) if check.limit in ("max_drop", "max_drop_bound") else 0
