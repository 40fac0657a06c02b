"""Each layer's own error beside the one that it inherits, in memory that does not grow."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from math import prod

import numpy as np
from onnx import NodeProto

from pytest_npu.compare.layers.probes import Injection, Probes
from pytest_npu.compare.mismatch import layer_nodes, main_node
from pytest_npu.compare.outputs import MAX_DB, sqnr_db
from pytest_npu.errors import FindingError
from pytest_npu.models.graph import Graph
from pytest_npu.results import LayerAnalysis, LayerFigures, Slices
from pytest_npu.tensors import Array, Encoding, Tensors, Traced

_KEPT_BYTES = 48 * 2**20  # of own errors, for the samples on which impacts are measured
_KEPT_SAMPLES = 8
_BRANCHES = 6


class _Tally:
    def __init__(self, encoding: Encoding | None) -> None:
        self.encoding = encoding
        self.energies = np.zeros(5)
        self.values = self.clipped = 0
        self.moments: Array | int = 0

    def add(self, exact: Array, forced: Array, tested: Array) -> None:
        parts = exact, tested - exact, forced - exact, forced, tested - forced
        self.energies += [_energy(part) for part in parts]
        self.values += exact.size
        if self.encoding:
            (low, high), step = self.encoding.real_range, self.encoding.scale
            self.clipped += int(np.count_nonzero((forced < low - step) | (forced > high + step)))
        if self.encoding and exact.ndim > 2:
            rows = np.moveaxis(exact, 1, 0).reshape(exact.shape[1], -1).astype(np.float64)
            self.moments = self.moments + np.stack([rows.sum(1), np.einsum("ij,ij->i", rows, rows)])

    def fill_in(self, figures: LayerFigures) -> None:
        signal, total, inherited, forced, own = self.energies.tolist()
        figures.sqnr_db, figures.own_sqnr_db = sqnr_db(signal, total), sqnr_db(forced, own)
        figures.inherited_sqnr_db = sqnr_db(signal, inherited)
        if self.encoding:
            figures.step, figures.bits = self.encoding.scale, self.encoding.bits
            figures.saturated = self.clipped / self.values
        if self.encoding and not isinstance(self.moments, int):
            mean, square = self.moments / (self.values / self.moments.shape[1])
            spread = np.sqrt(np.maximum(square - mean**2, 0))
            alive = spread > 1e-4 * self.encoding.scale
            figures.channels = len(spread)
            figures.flat_channels = int(np.count_nonzero(alive & (spread < self.encoding.scale)))


def analyse(
    graph: Graph,
    traces: Iterable[tuple[Tensors, Sequence[Traced]]],
    runs: int,
    focus: Mapping[str, Slices],
) -> LayerAnalysis:
    """`runs` bounds the float runs spent on impacts, which are measured on `focus` if given."""
    tallies: dict[str, _Tally] = {}
    kept: list[tuple[Tensors, Tensors]] = []
    probes, count = None, 0
    for inputs, trace in traces:
        known = _in_graph_order(graph, trace)
        if probes is None:
            if set(known) <= set(graph.inputs):
                raise FindingError("toolchain-error", "no traced tensor has a name of the model's")
            probes = Probes(graph, list(known))
            tallies = {name: _Tally(traced.encoding) for name, traced in known.items()}
        given = {n: _finite(known[n].real).reshape(graph.shape(n)) for n in tallies}
        exact, forced = probes.exact(inputs), probes.from_given(inputs, given)
        for name, tally in tallies.items():
            tally.add(_finite(exact[name]), _finite(forced[name]), given[name])
        size = sum(value.nbytes for value in given.values())
        if runs and (not kept or (len(kept) < _KEPT_SAMPLES and size * len(kept) < _KEPT_BYTES)):
            kept.append((inputs, {n: value - _finite(forced[n]) for n, value in given.items()}))
        count += 1
    assert probes is not None
    layers = [_described(graph, name, tallies) for name in tallies]
    for figures in layers:
        tallies[figures.tensor].fill_in(figures)
    if kept:
        _Impacts(probes.into_injection(), kept, focus).fill_in(layers, runs)
    return LayerAnalysis(samples=count, layers=layers)


class _Impacts:
    """How far the float model's outputs move when only some layers' own errors are added."""

    def __init__(
        self, inject: Injection, kept: list[tuple[Tensors, Tensors]], focus: Mapping[str, Slices]
    ) -> None:
        self._inject, self._kept, self._focus = inject, kept, focus
        self._none = {name: np.zeros_like(error) for name, error in kept[0][1].items()}
        self._exact = [self._outputs(inputs, {}) for inputs, _ in kept]

    def _outputs(self, inputs: Tensors, errors: Tensors) -> Tensors:
        found = self._inject(inputs, self._none | errors)
        focused = {name: found[name].take(at.indices, at.axis) for name, at in self._focus.items()}
        return {name: _finite(value) for name, value in (focused or found).items()}

    def of(self, layers: Sequence[LayerFigures]) -> float:
        sums = {name: np.zeros(2) for name in self._exact[0]}
        for (inputs, errors), exact in zip(self._kept, self._exact, strict=True):
            found = self._outputs(inputs, {each.tensor: errors[each.tensor] for each in layers})
            for name, a in exact.items():
                same = a.shape == found[name].shape
                sums[name] += _energy(a), _energy(a - found[name] if same else a)
        return min((sqnr_db(*pair) for pair in sums.values() if pair[0]), default=MAX_DB)

    def fill_in(self, layers: list[LayerFigures], runs: int) -> None:
        """Runs of layers are tried together, and the most harmful run is split first."""
        for each in layers:
            each.impact_sqnr_db = MAX_DB if each.own_sqnr_db == MAX_DB else None
        erring = [each for each in layers if each.impact_sqnr_db is None]
        queue = [(0.0, 0, len(erring))] if erring else []
        one_by_one = runs >= len(erring)
        while queue and runs > 0:
            _, start, end = heapq.heappop(queue)
            size = 1 if one_by_one else -(-(end - start) // _BRANCHES)
            for first in range(start, end, size):
                group = erring[first : min(first + size, end)]
                impact, runs = self.of(group), runs - 1
                if len(group) == 1:
                    group[0].impact_sqnr_db = impact
                else:
                    heapq.heappush(queue, (impact, first, first + len(group)))


def _in_graph_order(graph: Graph, trace: Sequence[Traced]) -> dict[str, Traced]:
    by_name = {traced.name: traced for traced in trace}
    found = {}
    for name in (*graph.inputs, *(name for node in graph.nodes for name in node.output)):
        traced, known = by_name.get(name), graph.types.get(name)
        if traced and known and known.dtype == "float32":
            data = traced.codes if traced.values is None and traced.encoding else traced.values
            sizes = [size for size in known.shape if size != 1]
            if data is not None and [size for size in data.shape if size != 1] == sizes:
                found[name] = traced
    return found


def _described(graph: Graph, tensor: str, traced: Mapping[str, object]) -> LayerFigures:
    nodes, inputs = layer_nodes(graph, tensor, traced)
    if not nodes:
        return LayerFigures(name=tensor, operator="input", tensor=tensor)
    main = main_node(nodes)
    return LayerFigures(
        name=main.name,
        operator=main.op_type,
        tensor=tensor,
        nodes=[name for node in nodes for name in (node.name, *graph.folded.get(node.name, []))],
        inputs=inputs,
        macs=sum(multiply_accumulates(graph, node) for node in nodes),
    )


def multiply_accumulates(graph: Graph, node: NodeProto) -> int:
    if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
        return 0
    x, weights, result = (graph.shape(name) for name in (*node.input[:2], node.output[0]))
    if node.op_type.startswith("Conv"):
        return prod(result if node.op_type == "Conv" else x) * prod(weights[1:])
    return prod(result) * (prod(x) // result[0] if node.op_type == "Gemm" else x[-1])


def _finite(values: Array) -> Array:
    """The verdict has dealt with NaN; here it must only not spread to every figure."""
    values = values.astype(np.float32, copy=False)
    if np.isfinite(values).all():
        return values
    return np.nan_to_num(values, nan=1e9, posinf=1e9, neginf=-1e9)


def _energy(values: Array) -> float:
    flat = values.ravel()
    with np.errstate(over="ignore"):
        return min(float(flat @ flat), 1e38)
