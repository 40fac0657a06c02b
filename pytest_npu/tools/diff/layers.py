"""Compares each pair of dumped layers, and names the first bad one."""

from pathlib import Path

import numpy as np

from pytest_npu.compare.alignment import are_integers, comparable, shaped_like
from pytest_npu.compare.mismatch import describe_layer, difference
from pytest_npu.compare.outputs import MAX_DB, energies, sqnr_db
from pytest_npu.models.graph import Graph
from pytest_npu.results import Mismatch
from pytest_npu.tools.diff.loss import cause_of_loss
from pytest_npu.tools.diff.pairs import Pair, Pairing, pair_dumps
from pytest_npu.tools.diff.record import DumpDifference, LayerDifference


def compare_dumps(a: Path, b: Path, graph: Graph | None) -> DumpDifference:
    pairing = pair_dumps(a, b, graph)
    pairs = pairing.pairs
    differences = {name: difference(*pair) for name, pair in pairs.items()}
    rows, described = [], {}
    for name, pair in pairs.items():
        size = pair[0].real.size
        mismatch = differences[name] or Mismatch(layer=name, tensor=name, count=0, elements=size)
        if graph:
            describe_layer(mismatch, graph, pairs, lambda other: not differences[other])
        described[name] = mismatch
        rows.append(
            LayerDifference(
                layer=mismatch.layer,
                tensor=name,
                operator=mismatch.operator,
                mismatches=mismatch.count,
                elements=mismatch.elements,
                max_lsb=mismatch.max_lsb,
                sqnr_db=_sqnr(pair) if differences[name] else MAX_DB,
            )
        )
    alike = sum(not differences[name] or _share_a_grid(pair) for name, pair in pairs.items())
    missing = _missing(pairing, graph)
    result = DumpDifference(
        same=not (missing or any(differences.values())),
        mode="exact" if 2 * alike > len(pairs) else "loss",
        order=pairing.order,
        layers=rows,
        only_in_a=pairing.only_in_a,
        only_in_b=pairing.only_in_b,
        missing=missing,
    )
    if not any(differences.values()):
        if missing and not graph:
            result.notes.append("If one side leaves out inner layers on purpose, pass --model.")
        return result
    if pairing.order is None and len(pairs) > 1:
        result.notes.append(
            "The execution order is unknown, so the cause may be an earlier layer. Pass --model."
        )
    if result.mode == "exact":
        cause = next(row for row in rows if differences[row.tensor])
    else:
        cause = cause_of_loss(result, pairs, graph)
    result.first_bad_layer, result.mismatch = cause.layer, described[cause.tensor]
    return result


def _missing(pairing: Pairing, graph: Graph | None) -> list[str]:
    """The tensors that only one side has, and that the comparison does not cover.

    With a model, an inner tensor is covered by a compared one that is computed from it, and a
    tensor that the model lacks is the tool's own.
    """
    one_sided = [*pairing.only_in_a, *pairing.only_in_b]
    if graph is None:
        return one_sided
    covered = set(pairing.pairs)
    for node in reversed(graph.nodes):
        if covered.intersection(node.output):
            covered.update(graph.variables(node))
    computed = {name for node in graph.nodes for name in node.output}
    required = (computed - covered).union(graph.outputs)
    return [name for name in one_sided if name in required]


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
    *sides, in_lsb = comparable(*pair)
    return in_lsb and all(map(are_integers, sides))
