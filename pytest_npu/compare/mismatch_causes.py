"""Says how outputs that should be identical differ, where no inner layer shows the cause."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, pairwise, product

import numpy as np

from pytest_npu.compare.mismatch import count_mismatches, difference
from pytest_npu.compare.outputs import energies
from pytest_npu.errors import format_list
from pytest_npu.models.graph import Graph, attribute
from pytest_npu.models.op_classes import RESHAPES
from pytest_npu.results import Finding
from pytest_npu.tensors import Array, Tensors, Traced

_MOST_SAMPLES = 16
_MOST_VALUES = 2**21
_CONFIRMING_SAMPLES = 4
_CLEARLY_CLOSER = 1000  # times less error energy
_INDEX_OUTPUTS = (("TopK", 1), ("ArgMax", 0), ("ArgMin", 0))

Run = Callable[[Sequence[Tensors]], Iterator[Sequence[Traced]]]
"""Gives the expected side's outputs for these inputs."""


class DifferingOutputs:
    """Keeps both sides' outputs for the first samples that differ, in bounded memory."""

    def __init__(self, sides: tuple[str, str]) -> None:
        self._sides, self._values = sides, 0
        self._kept: dict[int, dict[str, tuple[Traced, Traced]]] = {}  # by the sample's index

    def add(self, index: int, expected: Sequence[Traced], actual: Mapping[str, Traced]) -> None:
        if len(self._kept) < _MOST_SAMPLES and self._values < _MOST_VALUES:
            self._kept[index] = {t.name: (t, actual[t.name]) for t in expected if t.name in actual}
            self._values += sum(tensor.real.size for tensor in expected)

    def _pooled(self) -> dict[str, tuple[Traced, Traced]]:
        """Each output's samples as one tensor, since a pattern needs many values to show."""
        samples = list(self._kept.values())
        return {
            name: (_joined([s[name][0] for s in samples]), _joined([s[name][1] for s in samples]))
            for name in (samples[0] if samples else {})
            if all(name in s and _shapes(s[name]) == _shapes(samples[0][name]) for s in samples)
        }

    def swapped(self) -> Finding | None:
        pooled = self._pooled()
        swaps = [
            f"'{name}' holds the {self._sides[0]}'s '{other}'"
            for name, (own, actual) in pooled.items()
            for other, (expected, _) in pooled.items()
            if other != name and _holds(actual, expected) and not _holds(actual, own)
        ]
        if not swaps:
            return None
        return Finding(
            code="output-order",
            message=f"the {self._sides[1]}'s outputs are swapped: {format_list(swaps, 3)}",
            hint="read the outputs by name, since a compiler may change their order",
        )

    def causes(self, graph: Callable[[], Graph]) -> Iterator[tuple[str, str | None]]:
        """Descriptions of the differences, each with a hint if it has one."""
        if self._is_one_sample_late():
            yield (
                "each sample's outputs are those of the sample before it",
                "wait until the inference has finished before you read the output buffers",
            )
            return
        for name, (expected, actual) in self._pooled().items():
            if not (mismatch := difference(expected, actual)):
                continue
            if invalid := _invalid_index(graph, expected, actual):
                yield f"output '{name}' {invalid}", "check the integer type of that output's buffer"
            elif expected.real.shape == actual.real.shape:
                error = count_mismatches(expected.real, actual.real)[1]
                largest = f"{mismatch.max_lsb} LSB" if mismatch.max_lsb else f"{error:.3g}"
                pattern = f": {mismatch.pattern}" if mismatch.pattern else ""
                yield f"output '{name}' differs by at most {largest}{pattern}", None

    def _is_one_sample_late(self) -> bool:
        steps = [(self._kept[a], self._kept[b]) for a, b in pairwise(self._kept) if b == a + 1]
        return len(steps) >= 3 and all(
            name in before and _holds(actual, before[name][0]) and not _holds(actual, own)
            for before, now in steps
            for name, (own, actual) in now.items()
        )

    def misread_input(self, inputs: Iterator[Tensors], run: Run) -> tuple[str, str] | None:
        """Tries the usual mistakes of layout and colour order on the expected side."""
        wanted = list(self._kept)[:_CONFIRMING_SAMPLES]
        errors = [self._error(index, None) for index in wanted]
        if not any(_is_far(*pair) for pair in self._pooled().values()):
            return None
        samples = [x for i, x in enumerate(islice(inputs, wanted[-1] + 1)) if i in wanted]
        trials = [(name, *how) for name, x in samples[0].items() for how in _misreadings(x.shape)]
        for batch in (range(1), range(1, len(wanted))):  # the others only for what fits the first
            tried = list(product(trials, batch))
            changed = [samples[i] | {name: how(samples[i][name])} for (name, _, how), i in tried]
            for (trial, i), outputs in zip(tried, run(changed), strict=True):
                if not self._error(wanted[i], outputs) * _CLEARLY_CLOSER < errors[i]:
                    trials = [other for other in trials if other is not trial]
        if not trials:
            return None
        name, mistake, _ = trials[0]
        expected, actual = self._sides
        return (
            f"the {expected} gives the {actual}'s outputs if input '{name}' {mistake}",
            "give the board each input in the layout and colour order that the model has",
        )

    def _error(self, index: int, outputs: Sequence[Traced] | None) -> float:
        """The energy of the difference from the actual side, of these outputs or the expected."""
        pairs = self._kept[index]
        tensors = {t.name: t for t in outputs or [expected for expected, _ in pairs.values()]}
        total = 0.0
        for name, (_, actual) in pairs.items():
            a, b = _same_unit(tensors[name], actual)
            total += energies(a.ravel(), b.ravel())[2] if a.size == b.size else np.inf
        return total


def _shapes(pair: tuple[Traced, Traced]) -> list[object]:
    return [array is not None and array.shape for t in pair for array in (t.values, t.codes)]


def _joined(samples: Sequence[Traced]) -> Traced:
    def join(arrays: Sequence[Array | None]) -> Array | None:
        present = [array for array in arrays if array is not None]
        if not present:
            return None
        has_batch = present[0].ndim > 1 and len(present[0]) == 1
        return np.concatenate(present) if has_batch else np.stack(present)

    values, codes = join([t.values for t in samples]), join([t.codes for t in samples])
    return Traced(samples[0].name, values, codes, samples[0].encoding)


def _same_unit(expected: Traced, actual: Traced) -> tuple[Array, Array]:
    if actual.values is None and actual.codes is not None and expected.codes is not None:
        return expected.codes, actual.codes  # a board's integers carry no scale of their own
    return expected.real, actual.real


def _holds(actual: Traced, expected: Traced) -> bool:
    """Whether the actual values are the expected ones, within 1 LSB or float rounding."""
    a, b = (array.astype(np.float64).ravel() for array in _same_unit(expected, actual))
    if a.size != b.size or not a.size or not np.ptp(a):
        return False
    lsb = 1.0 if actual.values is None else expected.encoding.scale if expected.encoding else 0.0
    tolerance = min(1.001 * lsb, np.ptp(a) / 8) + 1e-4 * np.ptp(a)
    return bool(np.abs(a - b).max() <= tolerance)


def _is_far(expected: Traced, actual: Traced) -> bool:
    mismatch = difference(expected, actual)
    return bool(mismatch and mismatch.max_lsb != 1 and np.ptp(actual.real))


def _invalid_index(graph: Callable[[], Graph], expected: Traced, actual: Traced) -> str | None:
    if expected.encoding or not np.array_equal(expected.real, np.rint(expected.real)):
        return None
    model, name = graph(), expected.name
    for node in reversed(model.nodes):
        if name not in node.output:
            continue
        if node.op_type in RESHAPES | {"Cast"}:
            name = node.input[0]
        elif (node.op_type, list(node.output).index(name)) in _INDEX_OUTPUTS:
            if node.input[0] not in model.types:
                return None
            axis = attribute(node, "axis", -1 if node.op_type == "TopK" else 0)
            size, values = model.shape(node.input[0])[axis], actual.real
            if (invalid := values[(values < 0) | (values >= size)]).size:
                return (
                    f"holds the index {invalid[0]:g}, which is out of range: "
                    f"{node.op_type} gives 0 to {size - 1}"
                )
    return None


def _misreadings(shape: tuple[int, ...]) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    """What the model would receive after each mistake. The buffer's size always stays."""
    if len(shape) != 4:
        return
    is_nchw = shape[1] <= shape[3]
    own, other = ("NCHW", "NHWC") if is_nchw else ("NHWC", "NCHW")
    to_other, to_own = ((0, 2, 3, 1), (0, 3, 1, 2))[:: 1 if is_nchw else -1]
    channels, other_shape = 1 if is_nchw else 3, [shape[axis] for axis in to_other]

    def transposed(x: Array) -> Array:
        return x.transpose(to_other).reshape(shape)

    def reinterpreted(x: Array) -> Array:
        return np.ascontiguousarray(x.reshape(other_shape).transpose(to_own))

    def reversed_colours(x: Array) -> Array:
        return np.ascontiguousarray(np.flip(x, channels))

    if shape[channels] > 1:
        yield f"is transposed to {other}, and then read as {own}", transposed
        yield f"is written as {own}, but read as {other}", reinterpreted
    if shape[channels] == 3:
        colours = "has the reverse colour order (BGR for RGB)"
        yield colours, reversed_colours
        yield f"{colours}, and is transposed to {other}", lambda x: transposed(reversed_colours(x))
    height, width = (2, 3) if is_nchw else (1, 2)
    yield "has its height and width transposed", lambda x: x.swapaxes(height, width).reshape(shape)
