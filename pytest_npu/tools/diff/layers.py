"""Compares each pair of dumped layers, and names the first bad one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from pytest_npu.compare.alignment import are_integers, comparable, grid_step, shaped_like, squeezed
from pytest_npu.compare.layers.analysis import analyse
from pytest_npu.compare.layers.suspects import sensitivity, suspects
from pytest_npu.compare.mismatch import describe_layer, difference, layer_nodes
from pytest_npu.compare.outputs import MAX_DB, energies, sqnr_db
from pytest_npu.models.graph import Graph
from pytest_npu.models.runtime import refusal
from pytest_npu.results import LayerFigures, Mismatch
from pytest_npu.tensors import Tensors, Traced
from pytest_npu.tools.diff.pairs import Pair, Pairing, pair_dumps
from pytest_npu.tools.diff.record import DumpDifference, LayerDifference

_SAMPLES = 4
_RUNS = 200  # each layer costs one run of the model for each sample
_OF_THIS_MODEL_DB = 20.0
_FLOAT_NOISE_DB = 80.0
_CLEAR_DROP_DB = 10.0


class _NotMeasurable(Exception):
    pass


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
        cause = _cause_of_loss(result, pairs, graph)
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


def _cause_of_loss(
    result: DumpDifference, pairs: Mapping[str, Pair], graph: Graph | None
) -> LayerDifference:
    """Chooses one of the result's layers, and adds the figures and notes behind the choice."""
    rows = {row.tensor: row for row in result.layers}
    if broken := next((row for row in rows.values() if row.sqnr_db == -MAX_DB), None):
        return broken
    why = "Pass --model to measure each layer's own error."
    if graph:
        try:
            layers = _layer_analysis(graph, pairs)
        except _NotMeasurable as error:
            why = f"The layers' own errors could not be measured: {error}."
        else:
            for layer in layers:
                rows[layer.tensor].own_sqnr_db = layer.own_sqnr_db
                rows[layer.tensor].output_sqnr_db = layer.impact_sqnr_db
            if differing := [layer for layer in layers if rows[layer.tensor].mismatches]:
                return rows[(suspects(differing) or [max(differing, key=sensitivity)])[0].tensor]
            why = "The model computes none of the layers that differ."
    result.notes.append(f"The layer was chosen only by the drop in SQNR. {why}")
    return _largest_drop(result.layers, pairs, graph)


def _layer_analysis(graph: Graph, pairs: Mapping[str, Pair]) -> list[LayerFigures]:
    """Analyses the side that is further from the float model, on the inputs of the other."""
    a, b = _in_model_shapes(graph, pairs)
    part = _computable_part(graph, list(a))

    def run(exact: Tensors, tested: Tensors, samples: int, runs: int) -> list[LayerFigures]:
        traces = (
            ({n: exact[n][i] for n in part.inputs}, [Traced(n, v[i]) for n, v in tested.items()])
            for i in range(samples)
        )
        try:
            return analyse(part, traces, runs, {}).layers
        except Exception as error:  # onnxruntime's exceptions have no common base
            raise _NotMeasurable(f"onnxruntime cannot run the model: {refusal(error)}") from None

    own_a, own_b = (
        [layer.own_sqnr_db for layer in run(side, side, 1, 0) if layer.tensor not in part.inputs]
        for side in (a, b)
    )
    if max(median(own_a), median(own_b)) < _OF_THIS_MODEL_DB:
        raise _NotMeasurable("neither side is what this model computes")
    exact, tested = (b, a) if sum(own_b) > sum(own_a) else (a, b)
    samples = min(_SAMPLES, max(_RUNS // len(a), 1), *map(len, a.values()), *map(len, b.values()))
    return run(exact, tested, samples, len(a))


def _in_model_shapes(graph: Graph, pairs: Mapping[str, Pair]) -> tuple[Tensors, Tensors]:
    """Both sides' real values for the model's float tensors. The first axis counts samples."""

    def fits(layer: Traced) -> bool:
        known = graph.types.get(layer.name)
        if known is None or known.dtype != "float32" or not layer.has_real_values:
            return False
        sizes, shape = squeezed(known.shape), squeezed(layer.real.shape)
        return sizes in (shape, shape[1:]) and not layer.real.size % math.prod(sizes)

    usable = {name: pair for name, pair in pairs.items() if all(map(fits, pair))}
    a, b = (
        {n: p[side].real.astype(np.float32).reshape(-1, *graph.shape(n)) for n, p in usable.items()}
        for side in (0, 1)
    )
    return a, b


def _computable_part(graph: Graph, dumped: list[str]) -> Graph:
    """The nodes that can be run from the dumped tensors. Its inputs are dumped tensors."""
    inputs = [name for name in graph.inputs if name in dumped]
    known, nodes = set(inputs), []
    for node in graph.nodes:
        results = [name for name in node.output if name]
        if known.issuperset(graph.variables(node)) and all(name in graph.types for name in results):
            nodes.append(node)
            known.update(results)
        else:
            inputs += [name for name in results if name in dumped]
            known.update(inputs)
    if not (computed := [name for name in dumped if name in known and name not in inputs]):
        raise _NotMeasurable("no layer and its inputs are dumped as floats in the model's shapes")
    outputs = [name for name in graph.outputs if name in known] or computed[-1:]
    return replace(graph, nodes=nodes, inputs=inputs, outputs=outputs)


def _largest_drop(
    rows: Sequence[LayerDifference], pairs: Mapping[str, Pair], graph: Graph | None
) -> LayerDifference:
    """Estimates the cause from the drop in SQNR between each layer's inputs and its output."""
    differing = [row for row in rows if row.mismatches]
    levels = [_levels(pairs[row.tensor]) for row in differing]
    is_quantized = 2 * sum(map(bool, levels)) > len(levels)
    if is_quantized:  # rounding alone limits the SQNR to this
        ceiling = 20 * float(np.log10(median(filter(None, levels)))) - 8
    elif len(rows) > 1 and min(row.sqnr_db for row in rows[:2]) >= _FLOAT_NOISE_DB:
        return next((row for row in rows if row.sqnr_db < _FLOAT_NOISE_DB), differing[0])
    else:
        ceiling = max(row.sqnr_db for row in differing)
    sqnr = {row.tensor: row.sqnr_db for row in rows}
    drops = {}
    for index, row in enumerate(rows):
        inputs = layer_nodes(graph, row.tensor, pairs)[1] if graph else []
        before = [sqnr[name] for name in inputs if name in sqnr]
        before = before or [earlier.sqnr_db for earlier in rows[:index]]  # any might be an input
        drops[row.tensor] = min([*before, ceiling]) - row.sqnr_db
    largest = max(drops[row.tensor] for row in differing)
    if not is_quantized and largest < _CLEAR_DROP_DB:
        return differing[0]
    # A later layer may amplify a loss, so the first large drop is preferred to the largest.
    enough = min(largest, max(_CLEAR_DROP_DB, largest / 2))
    return next(row for row in differing if drops[row.tensor] >= enough)


def _levels(pair: Pair) -> float | None:
    """How many quantization levels the quantized side spans."""
    for layer in pair[::-1]:
        if scale := layer.encoding.scale if layer.encoding else grid_step(layer.real):
            return float(np.ptp(layer.real)) / scale + 1
    return None
