"""Checks, intervals and flipped samples as text."""

from pytest_npu.results import Check, Flip, Interval
from pytest_npu.results.metrics import metric_named, metric_of_limit


def check_value(check: Check) -> str:
    """The measured value, with enough digits to show on which side of the limit it is."""
    value, bound = check.value, check.bound
    if isinstance(value, str) or isinstance(bound, str):
        return str(value)

    def side(number: float) -> int:
        return (number > bound) - (number < bound)

    metric = metric_named(metric_of_limit(check.limit) or "")
    texts = (metric.text(value, more_digits) for more_digits in range(16))
    # A value that passed may be shown as equal to the limit.
    allowed = {side(value), 0} if check.passed else {side(value)}
    return next((text for text in texts if side(float(text)) in allowed), repr(value))


def check_bound(check: Check) -> str:
    return check.bound if isinstance(check.bound, str) else f"{check.bound:.12g}"


def interval_text(interval: Interval) -> str:
    drop = f"drop {interval.drop:.3g}"
    if interval.method == "too-few-samples":
        return f"{drop}, on too few samples for an interval"
    text = f"{drop}, 95% interval {interval.low:.3g} to {interval.high:.3g}"
    if interval.lost is None:
        return text
    return f"{text} ({interval.lost} lost, {interval.gained} gained)"


def flip_text(flip: Flip) -> str:
    return f"{flip.sample}: {flip.source} -> {flip.tested}"
