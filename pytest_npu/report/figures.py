"""Figures, intervals and flipped samples, in words."""

from pytest_npu.results import Check, Flip, Interval
from pytest_npu.results.metrics import metric_named, metric_of_limit


def figure(name: str, value: float | str, more_digits: int = 0) -> str:
    """A metric's value, with the precision that suits the metric."""
    if isinstance(value, str):
        return value
    metric = metric_named(name)
    if metric.decimals is not None:
        return f"{value:.{metric.decimals + more_digits}f}"
    if isinstance(value, int) or (value.is_integer() and abs(value) < 1e15):
        return str(int(value))
    return f"{value:.{metric.digits + more_digits}g}"


def check_value(check: Check) -> str:
    """With as many digits as put it on its own side of the limit."""
    value, bound = check.value, check.bound
    if isinstance(value, str) or isinstance(bound, str):
        return str(value)

    def side(number: float) -> int:
        return (number > bound) - (number < bound)

    texts = (figure(metric_of_limit(check.limit) or "", value, more) for more in range(16))
    # A limit that is met may be met exactly, whatever binary fractions make of it.
    allowed = {side(value), 0} if check.passed else {side(value)}
    return next((text for text in texts if side(float(text)) in allowed), repr(value))


def check_bound(check: Check) -> str:
    return check.bound if isinstance(check.bound, str) else f"{check.bound:.12g}"


def interval_text(interval: Interval) -> str:
    drop = f"drop {interval.drop:.3g}"
    if interval.method == "too-few-samples":
        return f"{drop}, on too few samples for an interval"
    told = f"{drop}, 95% interval {interval.low:.3g} to {interval.high:.3g}"
    if interval.lost is None:
        return told
    return f"{told} ({interval.lost} lost, {interval.gained} gained)"


def flip_text(flip: Flip) -> str:
    return f"{flip.sample}: {flip.source} -> {flip.tested}"
