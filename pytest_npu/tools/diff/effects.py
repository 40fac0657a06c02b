"""Tells a cause of loss from its victims, by running the model on the dumped tensors.

A layer's own error is B's result less what the model's layer makes of B's inputs. That error
alone is then added to an otherwise exact run, to see what it costs at the outputs.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from statistics import median

import numpy as np
from onnx import NodeProto, helper

from pytest_npu.models.graph import Graph, TensorType
from pytest_npu.models.runtime import OrtSession, refusal
from pytest_npu.tensors import Array, Tensors
from pytest_npu.tools.diff.pairs import Pair
from pytest_npu.tools.diff.record import LayerDifference

_GIVEN, _EXACT, _ERROR = "pytest_npu given ", "pytest_npu exact ", "pytest_npu error "
_SAMPLES = 4
_RUNS = 200  # each layer costs a run of the model for each sample
_OF_THIS_MODEL_DB = 20.0


class NotMeasurable(Exception):
    pass


def measure_effects(
    graph: Graph,
    pairs: Mapping[str, Pair],
    rows: Sequence[LayerDifference],
    sqnr: Callable[[Array, Array], float],
) -> None:
    """Fills in `own_sqnr_db` and `output_sqnr_db` of the rows that the model computes."""
    dumped = {name: both for name, pair in pairs.items() if (both := _samples(graph, name, pair))}
    nodes, starts, known = _computable(graph, list(dumped))
    computed = [name for name in dumped if name not in starts]
    if not computed:
        raise NotMeasurable("no layer and its inputs are dumped as floats in the model's shapes")
    ends = [name for name in graph.outputs if name in known] or [computed[-1]]
    count = min(_SAMPLES, max(_RUNS // len(dumped), 1), *(len(a) for a, _ in dumped.values()))
    try:
        alone = _session(graph, _fed_from_dumps(nodes, computed), computed)
        whole = _session(graph, _with_errors(nodes, computed), ends)
        if _exact_side(alone, dumped, computed, sqnr):
            dumped = {name: (b, a) for name, (a, b) in dumped.items()}
        exact, errors = [], []
        for index in range(count):
            a, b = ({name: both[side][index] for name, both in dumped.items()} for side in (0, 1))
            local = _each_alone(alone, b)
            local |= {name: a[name] for name in starts}
            errors.append({name: (local[name], b[name]) for name in dumped})
            exact.append(
                {name: a[name] for name in starts}
                | {_ERROR + name: np.zeros_like(b[name]) for name in computed}
            )
        baseline = _stacked([whole.run(feeds) for feeds in exact])
        for row in (row for row in rows if row.tensor in dumped):
            name, runs = row.tensor, []
            for feeds, (local_result, given) in zip(exact, (e[name] for e in errors), strict=True):
                fault = {name: given} if name in starts else {_ERROR + name: given - local_result}
                runs.append(whole.run(feeds | fault))
            found = _stacked(runs)
            row.own_sqnr_db = sqnr(*(np.stack([e[name][side] for e in errors]) for side in (0, 1)))
            row.output_sqnr_db = min(sqnr(baseline[end], found[end]) for end in ends)
    except NotMeasurable:
        raise
    except Exception as error:  # onnxruntime's exceptions have no common base
        raise NotMeasurable(f"onnxruntime cannot run the model so: {refusal(error)}") from None


def _each_alone(alone: OrtSession, given: Tensors) -> Tensors:
    return alone.run(given | {_GIVEN + name: value for name, value in given.items()})


def _exact_side(
    alone: OrtSession,
    dumped: Mapping[str, tuple[Array, Array]],
    computed: Sequence[str],
    sqnr: Callable[[Array, Array], float],
) -> int:
    """0 or 1: the side that is nearer to the model, whichever came first on the command line."""
    figures = []
    for side in (0, 1):
        given = {name: both[side][0] for name, both in dumped.items()}
        local = _each_alone(alone, given)
        figures.append([sqnr(local[name], given[name]) for name in computed])
    if max(map(median, figures)) < _OF_THIS_MODEL_DB:
        raise NotMeasurable("neither side is what this model computes")
    return int(sum(figures[1]) > sum(figures[0]))


def _samples(graph: Graph, name: str, pair: Pair) -> tuple[Array, Array] | None:
    known = graph.types.get(name)
    if known is None or known.dtype != "float32":
        return None
    sizes = [size for size in known.shape if size != 1]
    for each in pair:
        shape = [size for size in each.real.shape if size != 1]
        fits = sizes in (shape, shape[1:]) and not each.real.size % math.prod(sizes)
        if not fits or (each.values is None and each.encoding is None):
            return None
    a, b = (each.real.astype(np.float32).reshape(-1, *known.shape) for each in pair)
    return a, b


def _computable(graph: Graph, dumped: list[str]) -> tuple[list[NodeProto], list[str], set[str]]:
    """The nodes that can run from the dumps, the dumps that they start from, and all they know."""
    starts = [name for name in graph.inputs if name in dumped]
    known, nodes = set(starts), []
    for node in graph.nodes:
        results = [name for name in node.output if name]
        if known.issuperset(graph.variables(node)) and all(name in graph.types for name in results):
            nodes.append(node)
            known.update(results)
        else:
            starts += [name for name in results if name in dumped]
            known.update(starts)
    return nodes, starts, known


def _fed_from_dumps(nodes: Sequence[NodeProto], dumped: Sequence[str]) -> list[NodeProto]:
    copies = [deepcopy(node) for node in nodes]
    for node in copies:
        node.input[:] = [_GIVEN + name if name in dumped else name for name in node.input]
    return copies


def _with_errors(nodes: Sequence[NodeProto], dumped: Sequence[str]) -> list[NodeProto]:
    changed = []
    for node in map(deepcopy, nodes):
        names = [name for name in node.output if name in dumped]
        node.output[:] = [_EXACT + name if name in names else name for name in node.output]
        changed += [node, *(helper.make_node("Add", [_EXACT + n, _ERROR + n], [n]) for n in names)]
    return changed


def _session(graph: Graph, nodes: list[NodeProto], outputs: Sequence[str]) -> OrtSession:
    types: dict[str, TensorType] = {
        prefix + name: known
        for prefix in ("", _GIVEN, _ERROR)
        for name, known in graph.types.items()
    }
    return OrtSession(replace(graph, types=types).part(nodes, outputs).to_model(), optimize=False)


def _stacked(runs: Sequence[Tensors]) -> Tensors:
    return {name: np.stack([run[name] for run in runs]) for name in runs[0]}
