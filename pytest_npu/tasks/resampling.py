"""The Poisson bootstrap: each sample draws its count in each resample, so none is stored."""

import numpy as np

from pytest_npu.tensors import Array

RESAMPLES = 1000


class Resampler:
    def __init__(self) -> None:
        self._random = np.random.RandomState(0)  # unlike a Generator's, its stream never changes

    def next_weights(self) -> Array:
        """The next sample's counts. Both models get the same, so the resamples are paired."""
        return self._random.poisson(1, RESAMPLES).astype(np.uint8)


class ResampledRatio:
    """A sum over the samples divided by another, in each resample."""

    def __init__(self) -> None:
        self._sums = np.zeros((2, RESAMPLES))

    def add(self, weights: Array, numerator: float, denominator: float) -> None:
        self._sums += np.outer([float(numerator), float(denominator)], weights)

    def ratios(self) -> Array:
        return ratio(self._sums[0], self._sums[1])


def ratio(numerator: Array, denominator: Array) -> Array:
    """NaN for a resample that has nothing to score."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
