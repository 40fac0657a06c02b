"""Tells float rounding from a real error, in an output that stays near zero.

A saturated Sigmoid, or the difference of two close values, is rounded at the size of its operands.
Its SQNR is then low in any correct conversion. An output that is small only by its unit is not.
"""

from collections.abc import Callable, Iterable

import numpy as np

from pytest_npu.models.graph import Graph
from pytest_npu.models.op_classes import SCALE_PRESERVING
from pytest_npu.results import Metrics
from pytest_npu.results.metrics import FLOAT_NOISE_DB, FLOAT_NOISE_ERROR
from pytest_npu.tensors import Array, Tensors

_NEAR_ZERO = 0.01  # root mean square
_SIGMOID_ERROR = 4 * float(np.finfo(np.float32).eps)
_NUDGE = 1e-6  # of each input value: about 8 units in the last place
_MARGIN = 4


def may_be_float_noise(figures: Metrics, root_mean_square: float) -> bool:
    return (
        figures["sqnr_db"] < FLOAT_NOISE_DB
        and 0 < figures["max_abs_error"] <= FLOAT_NOISE_ERROR
        and root_mean_square < _NEAR_ZERO
    )


def is_sigmoid_rounding(graph: Graph, output: str, error: float) -> bool:
    """Runtimes compute a Sigmoid to the precision of 1, however small its result is."""
    wanted = {output}
    for node in reversed(graph.nodes):
        if wanted.intersection(node.output):
            if node.op_type != "Sigmoid" and node.op_type not in SCALE_PRESERVING | {"Concat"}:
                return False
            wanted.difference_update(node.output)
            if node.op_type != "Sigmoid":
                wanted.update(graph.variables(node))
    return not wanted and error <= _SIGMOID_ERROR


def is_source_rounding(
    run: Callable[[Tensors], Tensors], samples: Iterable[Tensors], output: str, error: float
) -> bool:
    """Whether the source's own output moves as far, when the last bits of its inputs change."""
    random = np.random.RandomState(0)

    def nudged(value: Array) -> Array:
        if value.dtype.kind != "f":
            return value
        return np.asarray(value * random.uniform(1 - _NUDGE, 1 + _NUDGE, value.shape), value.dtype)

    for inputs in samples:
        a, b = run(inputs)[output], run({n: nudged(v) for n, v in inputs.items()})[output]
        if a.shape == b.shape and _MARGIN * np.abs(a - b.astype(float)).max(initial=0) >= error:
            return True
    return False
