"""Compares two streams of outputs, in constant memory."""

import hashlib
import math
from bisect import insort
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from pytest_npu.results import Finding, Metrics, Scatter
from pytest_npu.results.metrics import METRICS
from pytest_npu.tensors import Array, Tensors, shape_text

MAX_DB = 200.0
_CHUNK = 2**15  # values; few enough to stay in the CPU's cache
_SCATTER_SAMPLES = 16
_SCATTER_VALUES = 12  # from each sample
_WORST_SAMPLES = 16
_LARGEST = float(np.finfo(np.float32).max)


def sqnr_db(signal: float, noise: float) -> float:
    if not noise or not signal:
        return -MAX_DB if noise else MAX_DB
    return max(-MAX_DB, min(10 * (math.log10(signal) - math.log10(noise)), MAX_DB))


def worst_of(outputs: Mapping[str, Metrics]) -> Metrics:
    """Combines the outputs' figures into the stage's: the worst of each, or the sum of a count."""
    combined: Metrics = {}
    for name, metric in METRICS.items():
        values = [figures[name] for figures in outputs.values() if name in figures]
        if values:
            worst = min(values) if metric.higher_is_better else max(values)
            combined[name] = sum(values) if metric.adds_up else worst
    return combined


def energies(a: Array, b: Array) -> tuple[float, float, float, float]:
    """The energies of two flat arrays and of their difference, and the largest difference."""
    sums, largest = np.zeros(3), 0.0
    for start in range(0, a.size, _CHUNK):
        x, y = (values[start : start + _CHUNK].astype(np.float64) for values in (a, b))
        error = x - y
        sums += x @ x, y @ y, error @ error
        largest = max(largest, float(error.max()), -float(error.min()))
    signal, energy, noise = sums.tolist()
    return signal, energy, noise, largest


class _Accumulator:
    def __init__(self) -> None:
        self.signal = self.noise = self.energy = self.max_error = 0.0
        self.worst_sample = MAX_DB
        self.elements = 0
        self.broken = False
        self.first: list[Array] = []
        self.varied = [False, False]
        self.points: list[tuple[float, float]] = []
        self.samples = 0
        self.worst: dict[str, list[tuple[float, int]]] = {}  # by metric: rank and position
        self.other_counts = 0  # samples with another number of rows
        self.first_other_count = ""

    def rank(self, position: int, **lower_is_worse: float) -> None:
        for metric, value in lower_is_worse.items():
            kept = self.worst.setdefault(metric, [])
            insort(kept, (value, position))
            del kept[_WORST_SAMPLES:]

    def add(self, position: int, reference: Array, tested: Array) -> None:
        a, b = reference.ravel(), tested.ravel()
        signal, energy, noise, largest = energies(a, b)
        self.signal += signal
        self.noise += noise
        self.energy += energy
        self.max_error = max(self.max_error, largest)
        self.worst_sample = min(self.worst_sample, sqnr_db(signal, noise))
        self.rank(
            position, sqnr_db=-noise, sample_sqnr_db=sqnr_db(signal, noise), max_abs_error=-largest
        )
        self.elements += a.size
        self.samples += 1
        if a.size and self.samples <= _SCATTER_SAMPLES:
            # A random choice would miss the rare values that matter, so the extremes are added.
            drawn = np.random.RandomState(self.samples).randint(a.size, size=_SCATTER_VALUES - 3)
            chosen = {
                *drawn.tolist(),
                int(a.argmax()),
                int(a.argmin()),
                int(abs(a - b.astype(float)).argmax()),
            }
            self.points += [(float(f"{a[i]:.4g}"), float(f"{b[i]:.4g}")) for i in sorted(chosen)]
        self.first = self.first or [reference.copy(), tested.copy()]
        for side, value in enumerate((reference, tested)):
            self.varied[side] = self.varied[side] or not np.array_equal(value, self.first[side])

    def figures(self) -> Metrics:
        if self.broken:  # so that every limit fails, even if the finding is made a warning
            return {
                "sqnr_db": -MAX_DB,
                "sample_sqnr_db": -MAX_DB,
                "cosine": -1.0,
                "max_abs_error": _LARGEST,
            }
        lengths = math.sqrt(self.signal) * math.sqrt(self.energy)
        orthogonal = self.noise - (math.sqrt(self.signal) - math.sqrt(self.energy)) ** 2
        cosine = max(-1.0, min(1 - orthogonal / lengths / 2, 1.0)) if lengths else 0.0
        return {
            "sqnr_db": sqnr_db(self.signal, self.noise),
            "sample_sqnr_db": self.worst_sample,
            "cosine": cosine if self.noise else 1.0,
            "max_abs_error": float(self.max_error),
        }


class Comparison:
    """Accumulates each output's SQNR and errors. A missing or misshapen output is a finding."""

    def __init__(
        self,
        reference_name: str,
        tested_name: str,
        *,
        digested: bool = False,
        rows_vary: Callable[[str], bool] = lambda output: False,
    ) -> None:
        """`rows_vary` says whether an output's shape depends on the data, as it does after NMS."""
        self._sides, self._rows_vary = (reference_name, tested_name), rows_vary
        self._accumulators: dict[str, _Accumulator] = {}
        self._findings: dict[tuple[str, str], Finding] = {}
        self._digest = hashlib.sha256() if digested else None
        self.samples = 0

    def add(self, sample: str, reference: Tensors, tested: Tensors) -> None:
        self.samples += 1
        for name in dict.fromkeys([*reference, *tested]):
            output = self._accumulators.setdefault(name, _Accumulator())
            pair = reference.get(name), tested.get(name)
            if fault := self._fault(name, *pair):
                code, problem, hint = fault
                output.broken = True
                message = f"output '{name}' {problem}, first for {sample}"
                self._findings.setdefault(
                    (code, name), Finding(code=code, message=message, hint=hint)
                )
                output.rank(self.samples - 1, sqnr_db=-math.inf)
            elif reference[name].shape != tested[name].shape:
                output.broken, output.other_counts = True, output.other_counts + 1
                shapes = self._shapes(reference[name], tested[name])
                output.first_other_count = output.first_other_count or f"{sample}: {shapes}"
                output.rank(self.samples - 1, sqnr_db=-math.inf)
            else:
                output.add(self.samples - 1, reference[name], tested[name])
                if self._digest:
                    without_minus_zero = tested[name] + np.float32(0)
                    self._digest.update(np.ascontiguousarray(without_minus_zero).data)

    def _shapes(self, *pair: Array) -> str:
        sides = zip(self._sides, pair, strict=True)
        return " and ".join(f"{shape_text(value.shape)} ({side})" for side, value in sides)

    def _fault(
        self, name: str, a: Array | None, b: Array | None
    ) -> tuple[str, str, str | None] | None:
        if a is None or b is None:
            return "output-shape", f"is missing from the {self._sides[a is not None]} side", None
        if a.shape != b.shape:
            one_axis = a.ndim == b.ndim and np.not_equal(a.shape, b.shape).sum() == 1
            if not (one_axis and self._rows_vary(name)):
                hint = (
                    "if its shape depends on the data, cut the model before it with `model.outputs`"
                )
                return "output-shape", f"has the shapes {self._shapes(a, b)}", hint
        for side, value in zip(self._sides, (a, b), strict=True):
            if not np.isfinite(value).all():
                return "output-non-finite", f"holds NaN or infinity on the {side} side", None
        return None

    def figures(self) -> dict[str, Metrics]:
        return {name: output.figures() for name, output in self._accumulators.items()}

    def root_mean_square(self, name: str) -> float:
        """Of an output, on the reference side."""
        output = self._accumulators[name]
        return math.sqrt(output.signal / max(output.elements, 1))

    def worst_samples(self, positions: Sequence[int]) -> dict[str, dict[str, list[int]]]:
        """For each output and metric, the positions of the samples that lower it most."""
        return {
            name: {metric: [positions[i] for _, i in kept] for metric, kept in output.worst.items()}
            for name, output in self._accumulators.items()
        }

    def digest(self) -> str | None:
        """A hash of the tested side's outputs."""
        return self._digest.hexdigest() if self._digest else None

    def scatter(self) -> Scatter:
        return {name: output.points for name, output in self._accumulators.items() if output.points}

    def findings(self, float_noise: Collection[str] = ()) -> list[Finding]:
        """An output that differs only by `float_noise` may be constant."""
        findings = list(self._findings.values())
        for name, output in self._accumulators.items():
            if output.other_counts:
                findings.append(
                    Finding(
                        code="row-count",
                        message=f"output '{name}' has another number of rows for "
                        f"{output.other_counts} of {self.samples} samples, first for "
                        f"{output.first_other_count}. Its values cannot be paired, so its SQNR "
                        f"counts as {-MAX_DB:.0f} dB",
                        hint="judge it by a task metric, with `evaluation.decode` and "
                        "`min_sqnr_db: null`, or cut the model before it with `model.outputs`",
                    )
                )
            if output.broken or name in float_noise:
                continue
            if not output.elements:
                output.broken = True
                message = f"output '{name}' is empty for every sample, so nothing was compared"
                findings.append(Finding(code="output-shape", message=message))
            elif output.varied == [True, False] and self.samples >= 8:
                findings.append(
                    Finding(
                        code="output-constant",
                        message=f"output '{name}' is the same for all {self.samples} samples, "
                        f"but it varies on the {self._sides[0]} side",
                        hint="check that calibration and evaluation data have the same range",
                    )
                )
        return findings
