"""Figures, intervals and flipped samples, in words."""

from pytest_npu.results import TASK_METRICS, Check, Flip, Interval


def figure(name: str, value: float | str, more_digits: int = 0) -> str:
    """`name` is a figure's or a limit's, and says how fine the value is worth showing."""
    if isinstance(value, str):
        return value
    if name.endswith("_db"):
        return f"{value:.{1 + more_digits}f}"
    if name.removesuffix("_reference") in TASK_METRICS:
        return f"{value:.{3 + more_digits}f}"
    if isinstance(value, int) or (value.is_integer() and abs(value) < 1e15):
        return str(int(value))
    return f"{value:.{(6 if name.endswith('cosine') else 4) + more_digits}g}"


def check_value(check: Check) -> str:
    """With as many digits as put it on its own side of the limit."""
    value, bound = check.value, check.bound
    if isinstance(value, str) or isinstance(bound, str):
        return str(value)

    def side(number: float) -> int:
        return (number > bound) - (number < bound)

    texts = (figure(check.limit, value, more) for more in range(16))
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
