"""Finds swapped, collapsed and saturated outputs, which SQNR alone does not show."""

from collections.abc import Iterator, Mapping
from itertools import groupby

import numpy as np

from pytest_npu.compare.outputs import sqnr_db
from pytest_npu.errors import format_list
from pytest_npu.results import Finding, Slices
from pytest_npu.tensors import Array, Encoding, Tensors

_FEWEST_VALUES = 8  # in a slice, before it can be called constant
_FEW_LSB = 2.01
# Scores are fractions of 1. Good models also lose smaller ones, such as those of rare classes.
_SCORE_THAT_MATTERS = 0.25
_LOST_ENERGY = 0.05
_SHARE_OF_AXIS = 0.1
_MANY_LSB = 32
_COORDINATE = 4  # a position that reaches this holds no score
_SATURATED_SHARE = 0.01
_ORDER_SAMPLES = 4


class _Axis:
    """Statistics for each position along one axis, over all samples."""

    def __init__(self, size: int) -> None:
        self.signal, self.noise, self.peak, self.zeros = np.zeros((4, size))
        self.values = self.values_in_sample = 0  # at each position
        self.lowest, self.highest = np.full((2, 2, size), [[[np.inf]], [[-np.inf]]])

    def add(self, reference: Array, tested: Array, axis: int) -> None:
        a, b = (np.moveaxis(v, axis, 0).reshape(len(self.peak), -1) for v in (reference, tested))
        self.signal += np.einsum("ij,ij->i", a, a)
        self.noise += np.einsum("ij,ij->i", a - b, a - b)
        self.zeros += np.count_nonzero(a == 0, axis=1)
        self.values, self.values_in_sample = self.values + a.shape[1], a.shape[1]
        np.minimum(self.lowest, [a.min(1), b.min(1)], out=self.lowest)
        np.maximum(self.highest, [a.max(1), b.max(1)], out=self.highest)
        self.peak = np.maximum(-self.lowest[0], self.highest[0])

    def flat(self, scale: float) -> Array:
        return np.asarray(self.highest[1] - self.lowest[1] <= _FEW_LSB * scale)

    def too_coarse(self, scale: float) -> Array:
        """Where even the source's values span only a few LSB."""
        return np.asarray(self.highest[0] - self.lowest[0] <= 2 * _FEW_LSB * scale)

    def collapsed(self, scale: float) -> list[int]:
        flat = self.flat(scale)
        lost = flat & (self.highest[0] > self.lowest[0]) & (self.peak >= _SCORE_THAT_MATTERS)
        lost &= self.noise >= _LOST_ENERGY * self.signal
        lost &= self.too_coarse(scale) | self.flat(0)
        if lost.mean() >= _SHARE_OF_AXIS:
            return np.flatnonzero(lost).tolist()
        # A block of scores, of which the data may activate only a few.
        runs = [list(run) for is_flat, run in groupby(range(len(flat)), flat.item) if is_flat]
        blocks = [run for run in runs if len(run) >= _SHARE_OF_AXIS * len(flat) and lost[run].any()]
        in_blocks = [index for block in blocks for index in block]
        return in_blocks or np.flatnonzero(lost & self._holds_scores(scale)).tolist()

    def _holds_scores(self, scale: float) -> Array:
        """Where the source has scores, and not a weak feature, which a good model may lose."""
        fractions = (self.lowest[0] >= 0) & (self.highest[0] <= 1)
        others = self.peak[~fractions]
        if others.size and others.min() >= _COORDINATE:
            return np.asarray(fractions)
        # A sigmoid gives a small score to each candidate, where a Relu gives mostly zeros.
        # A quantized source has zeros there too, but its scores then span many LSB.
        is_no_weak_relu = (self.zeros < self.values / 2) | (self.peak >= _MANY_LSB * scale)
        return np.asarray(fractions & is_no_weak_relu & (self.values_in_sample >= _FEWEST_VALUES))


class _Output:
    def __init__(self, tested: Array, encoding: Encoding | None) -> None:
        self.shape, self.encoding = tested.shape, encoding
        self.scale = encoding.scale if encoding else 0.0
        self.axes = {axis: _Axis(size) for axis, size in enumerate(tested.shape) if size > 1}
        self.values = self.clipped = 0
        self.signal = self.clipping = self.peak = 0.0

    def add(self, reference: Array, tested: Array) -> None:
        a, b = (value.astype(np.float32, copy=False) for value in (reference, tested))
        if not self.scale and len(levels := np.unique(b)) > 1:
            self.scale = float(np.diff(levels).min())
        self.values += a.size
        for axis, stats in list(self.axes.items()):
            stats.add(a, b, axis)
            if not stats.flat(self.scale).any():
                del self.axes[axis]
        if self.encoding:
            low, high = self.encoding.real_range
            self.signal += float(a.ravel() @ a.ravel())
            if a.min() < low - self.scale or a.max() > high + self.scale:
                beyond = np.abs(a - a.clip(low, high))
                self.clipped += int(np.count_nonzero(beyond > self.scale))
                self.clipping += float(beyond.ravel() @ beyond.ravel())
                self.peak = max(self.peak, float(np.abs(a).max()))


class OutputChecks:
    def __init__(self) -> None:
        self._outputs: dict[str, _Output] = {}
        self._samples = 0
        self._noise: dict[tuple[str, str], list[float]] = {}

    def add(self, reference: Tensors, tested: Tensors, encodings: Mapping[str, Encoding]) -> None:
        self._samples += 1
        usable = {n: v for n, v in tested.items() if v.size and np.isfinite(v).all()}
        for name, a in reference.items():
            b = usable.get(name)
            if b is None or a.shape != b.shape or a.dtype.kind != "f" or not np.isfinite(a).all():
                continue
            if name not in self._outputs:
                self._outputs[name] = _Output(b, encodings.get(name))
            if self._outputs[name].shape == b.shape:
                self._outputs[name].add(a, b)
        if len(reference) > 1 and self._samples <= _ORDER_SAMPLES:
            self._compare_crosswise(reference, usable)

    def _compare_crosswise(self, reference: Tensors, tested: Tensors) -> None:
        for name, a in reference.items():
            flat = a.astype(np.float64).ravel()
            for other, b in tested.items():
                if a.shape == b.shape:
                    error, sums = flat - b.ravel(), self._noise.setdefault((name, other), [0, 0])
                    sums[0] += float(flat @ flat)
                    sums[1] += float(error @ error)

    def collapsed(self) -> dict[str, Slices]:
        """The slices that collapse because their output's scale is too coarse."""
        return {name: at for name, at in self._lost().items() if self._is_by_scale(name, at)}

    def _is_by_scale(self, name: str, at: Slices) -> bool:
        output = self._outputs[name]
        return bool(output.axes[at.axis].too_coarse(output.scale)[at.indices].all())

    def _lost(self) -> dict[str, Slices]:
        lost = {}
        for name, output in self._outputs.items():
            for axis, stats in output.axes.items():
                enough = output.values >= _FEWEST_VALUES * output.shape[axis]
                if enough and name not in lost and (indices := stats.collapsed(output.scale)):
                    lost[name] = Slices(axis=axis, indices=indices)
        return lost

    def findings(self) -> list[Finding]:
        swapped = list(self._swapped())
        return swapped or [*self._collapses(), *self._saturations()]

    def _swapped(self) -> Iterator[Finding]:
        match = {pair: sqnr_db(*sums) for pair, sums in self._noise.items() if sums[0] > 0}
        swaps = {
            other: f"'{other}' holds what the source calls '{name}' ({db:.0f} dB)"
            for (name, other), db in sorted(match.items(), key=lambda entry: entry[1])
            if db >= max(match.get((other, other), 0) + 15, 15)
            and match.get((other, other), 0) < 10
        }
        if swaps:
            yield Finding(
                code="output-order",
                message=f"the outputs are swapped: {format_list(swaps.values(), 3)}",
                hint="have the toolchain return its outputs by name, or in the model's order",
            )

    def _collapses(self) -> Iterator[Finding]:
        for name, where in self._lost().items():
            output = self._outputs[name]
            stats, first, last = output.axes[where.axis], where.indices[0], where.indices[-1]
            together = 2 < len(where.indices) == last - first + 1
            positions = f"{first} to {last}" if together else format_list(where.indices)
            low, high = stats.lowest[0][where.indices].min(), stats.highest[0][where.indices].max()
            spread = (stats.highest[1] - stats.lowest[1])[where.indices].max()
            now = (
                f"take at most {round(spread / output.scale) + 1} values"
                if spread
                else "never vary"
            )
            scale = f"; the scale is {output.scale:.3g}" if output.scale else ""
            yield Finding(
                code="output-collapsed",
                message=f"in output '{name}', positions {positions} of axis {where.axis} {now}, "
                f"but range from {low:.3g} to {high:.3g} in the source{scale}",
                hint="small values share one scale with large ones: cut the model before the "
                "Concat with `model.outputs`"
                if self._is_by_scale(name, where)
                else None,
            )

    def _saturations(self) -> Iterator[Finding]:
        for name, output in self._outputs.items():
            share, alone = output.clipped / output.values, sqnr_db(output.signal, output.clipping)
            if output.encoding and (share >= _SATURATED_SHARE or alone < 20):
                low, high = output.encoding.real_range
                yield Finding(
                    code="output-saturated",
                    message=f"{share:.1%} of the values of output '{name}' lie outside its range "
                    f"of {low:.3g} to {high:.3g}, reaching {output.peak:.3g}; clipping alone gives "
                    f"{alone:.1f} dB",
                    hint="calibrate on more samples, or with `range_method: minmax`",
                )
