"""Measures each pair of dumped layers, and names the one at fault."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

import numpy as np

from pytest_npu.compare.alignment import comparable, grid_step, shaped_like
from pytest_npu.compare.mismatch import difference, layer_nodes, place
from pytest_npu.compare.outputs import MAX_DB, sqnr_db
from pytest_npu.models.graph import Graph
from pytest_npu.results import Mismatch
from pytest_npu.tensors import Array
from pytest_npu.tools.diff.pairs import Pair, pair_dumps
from pytest_npu.tools.diff.record import DumpDifference, LayerDifference

_FLOAT_NOISE_DB = 80.0
_CLEAR_FALL_DB = 10.0


def compare_dumps(a: Path, b: Path, graph: Graph | None) -> DumpDifference:
    pairing = pair_dumps(a, b, graph)
    pairs = pairing.pairs
    differences = {name: difference(*pair) for name, pair in pairs.items()}
    rows, placed = [], {}
    for name, pair in pairs.items():
        size = pair[0].real.size
        found = differences[name] or Mismatch(layer=name, tensor=name, count=0, elements=size)
        if graph:
            place(found, graph, pairs, lambda other: not differences[other])
        placed[name] = found
        rows.append(
            LayerDifference(
                layer=found.layer,
                tensor=name,
                operator=found.operator,
                mismatches=found.count,
                elements=found.elements,
                max_lsb=found.max_lsb,
                sqnr_db=_sqnr(pair) if differences[name] else MAX_DB,
            )
        )
    alike = sum(not differences[name] or _share_a_grid(pair) for name, pair in pairs.items())
    result = DumpDifference(
        same=not any(differences.values()),
        mode="exact" if 2 * alike > len(pairs) else "loss",
        order=pairing.order,
        layers=rows,
        only_in_a=pairing.only_in_a,
        only_in_b=pairing.only_in_b,
    )
    if result.same:
        return result
    if pairing.order is None and len(pairs) > 1:
        result.notes.append(
            "The execution order is unknown, so the layers are taken as they were saved, and an "
            "earlier one may be at fault. Pass --model."
        )
    if result.mode == "exact":
        culprit = next(row for row in rows if differences[row.tensor])
    else:
        culprit = _cause_of_loss(result, pairs, graph)
    result.first_bad_layer, result.mismatch = culprit.layer, placed[culprit.tensor]
    return result


def signal_to_noise(reference: Array, tested: Array) -> float:
    a, b = reference.astype(np.float64).ravel(), tested.astype(np.float64).ravel()
    if reference.shape != tested.shape or not (np.isfinite(a).all() and np.isfinite(b).all()):
        return -MAX_DB
    return sqnr_db(float(a @ a), float((a - b) @ (a - b)))


def _sqnr(pair: Pair) -> float:
    if any(each.values is None and each.encoding is None for each in pair):
        return signal_to_noise(*comparable(*pair)[:2])
    return signal_to_noise(pair[0].real, shaped_like(pair[1].real, pair[0].real.shape))


def _share_a_grid(pair: Pair) -> bool:
    *sides, are_codes = comparable(*pair)
    return are_codes and all(np.array_equal(side, np.rint(side)) for side in sides)


def _cause_of_loss(
    result: DumpDifference, pairs: Mapping[str, Pair], graph: Graph | None
) -> LayerDifference:
    differing = [row for row in result.layers if row.mismatches]
    if broken := next((row for row in differing if row.sqnr_db == -MAX_DB), None):
        return broken
    why = "pass --model to measure each layer's own share"
    if graph:
        from pytest_npu.tools.diff.effects import NotMeasurable, measure_effects

        try:
            measure_effects(graph, pairs, result.layers, signal_to_noise)
        except NotMeasurable as error:
            why = f"each layer's own share could not be measured, since {error}"
        else:
            if measured := [row for row in differing if row.output_sqnr_db is not None]:
                return min(measured, key=lambda row: row.output_sqnr_db or 0.0)
            why = "the model computes none of those that differ"
    result.notes.append(f"The layer is chosen by the fall in SQNR alone; {why}.")
    return _steepest_fall(result.layers, pairs, graph)


def _steepest_fall(
    rows: Sequence[LayerDifference], pairs: Mapping[str, Pair], graph: Graph | None
) -> LayerDifference:
    """Later layers inherit a loss, so what counts is the fall from a layer's inputs to it."""
    differing = [row for row in rows if row.mismatches]
    levels = [_levels(pairs[row.tensor]) for row in differing]
    is_quantized = 2 * sum(map(bool, levels)) > len(levels)
    if is_quantized:  # rounding alone costs this much, and is nobody's fault
        ceiling = 20 * float(np.log10(median(filter(None, levels)))) - 8
    elif len(rows) > 1 and min(row.sqnr_db for row in rows[:2]) >= _FLOAT_NOISE_DB:
        return next((row for row in rows if row.sqnr_db < _FLOAT_NOISE_DB), differing[0])
    else:
        ceiling = max(row.sqnr_db for row in differing)
    figures = {row.tensor: row.sqnr_db for row in rows}
    falls = {}
    for index, row in enumerate(rows):
        inputs = layer_nodes(graph, row.tensor, pairs)[1] if graph else []
        before = [figures[name] for name in inputs if name in figures]
        before = before or [each.sqnr_db for each in rows[:index]]  # any might feed it
        falls[row.tensor] = min([*before, ceiling]) - row.sqnr_db
    steepest = max(falls[row.tensor] for row in differing)
    if not is_quantized and steepest < _CLEAR_FALL_DB:
        return differing[0]
    # A later layer may magnify a loss, so the first large fall goes before the largest.
    enough = min(steepest, max(_CLEAR_FALL_DB, steepest / 2))
    return next(row for row in differing if falls[row.tensor] >= enough)


def _levels(pair: Pair) -> float | None:
    """How many codes the quantized side spans."""
    for each in pair[::-1]:
        if step := each.encoding.scale if each.encoding else grid_step(each.real):
            return float(np.ptp(each.real)) / step + 1
    return None
