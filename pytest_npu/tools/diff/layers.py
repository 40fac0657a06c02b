"""Measures each pair of dumped layers, and names the one at fault."""

from pathlib import Path

import numpy as np

from pytest_npu.compare.alignment import comparable, shaped_like
from pytest_npu.compare.mismatch import difference, place
from pytest_npu.compare.outputs import MAX_DB, energies, sqnr_db
from pytest_npu.models.graph import Graph
from pytest_npu.results import Mismatch
from pytest_npu.tools.diff.loss import cause_of_loss
from pytest_npu.tools.diff.pairs import Pair, pair_dumps
from pytest_npu.tools.diff.record import DumpDifference, LayerDifference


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
        culprit = cause_of_loss(result, pairs, graph)
    result.first_bad_layer, result.mismatch = culprit.layer, placed[culprit.tensor]
    return result


def _sqnr(pair: Pair) -> float:
    if all(layer.has_real_values for layer in pair):
        a, b = pair[0].real, shaped_like(pair[1].real, pair[0].real.shape)
    else:
        a, b, _ = comparable(*pair)
    if a.shape != b.shape or not (np.isfinite(a).all() and np.isfinite(b).all()):
        return -MAX_DB
    signal, _, noise, _ = energies(a.ravel(), b.ravel())
    return sqnr_db(signal, noise)


def _share_a_grid(pair: Pair) -> bool:
    *sides, are_codes = comparable(*pair)
    return are_codes and all(np.array_equal(side, np.rint(side)) for side in sides)
