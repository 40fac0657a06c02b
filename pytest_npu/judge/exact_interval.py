"""A 95% interval for the difference of two paired proportions, with guaranteed coverage.

It inverts a test on `lost - gained`. That count's distribution also depends on the unknown rate of
flips, so the test takes the worst rate below an upper limit, and allows for the chance that the
limit is too low (Berger and Boos, 1994).
"""

import math
from collections.abc import Callable

import numpy as np

_RATE_RISK = 0.005
_TAIL = (0.05 - _RATE_RISK) / 2
_RATES_TRIED = 8
_REACH = 12  # standard deviations, beyond which a count's probability is negligible


def paired_interval(lost: int, gained: int, samples: int) -> tuple[float, float]:
    """The interval for (lost - gained) / samples."""
    rate = _proportion_limit(lost + gained, samples, _RATE_RISK)
    return -_upper_limit(gained - lost, samples, rate), _upper_limit(lost - gained, samples, rate)


def proportion_interval(count: int, samples: int) -> tuple[float, float]:
    """The Clopper-Pearson interval for count / samples."""
    low = 1 - _proportion_limit(samples - count, samples, 0.025)
    return low, _proportion_limit(count, samples, 0.025)


def _largest(is_plausible: Callable[[float], bool], low: float, high: float) -> float:
    """The largest plausible value, by bisection. It rounds up, which keeps the guarantee."""
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if is_plausible(middle) else (low, middle)
    return high


def _proportion_limit(count: int, samples: int, risk: float) -> float:
    if count == samples:
        return 1.0
    counts = np.arange(count + 1)
    log_ways = np.append(0, np.cumsum(np.log((samples - counts[:-1]) / counts[1:])))

    def is_plausible(p: float) -> bool:
        logs = log_ways + counts * math.log(p) + (samples - counts) * math.log1p(-p)
        return bool(np.exp(logs).sum() > risk)

    beyond = (count + _REACH * math.sqrt(count + 1)) / samples
    return _largest(is_plausible, count / samples, min(beyond, 1))


def _upper_limit(net: int, samples: int, most_rate: float) -> float:
    spread = math.sqrt(samples * most_rate) + 1
    reach = math.ceil(_REACH * spread)
    # P(net - reach <= count <= net) is a weighted sum of the count's characteristic function.
    size = 2 * reach + 1
    turns = np.exp(2j * np.pi * np.arange(size) / size)
    chosen = np.zeros(size)
    chosen[np.arange(net - reach, net + 1) % size] = 1
    weights = np.fft.fft(chosen) / size

    def is_plausible(drop: float) -> bool:
        rates = np.linspace(abs(drop), most_rate, _RATES_TRIED)[:, None]
        one = 1 - rates + (rates + drop) / 2 * turns + (rates - drop) / 2 / turns
        return bool((one**samples * weights).real.sum(1).max() > _TAIL)

    return _largest(is_plausible, net / samples, min((net + 3 * spread) / samples, most_rate))
