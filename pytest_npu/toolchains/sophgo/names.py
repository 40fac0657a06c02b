"""Connects TPU-MLIR's names to the model's. It calls a result TENSOR_OPERATOR."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_npu.models.graph import Graph, unused_name
from pytest_npu.models.layout import rename
from pytest_npu.results import Record

# Its tables are split at spaces, and its MLIR files escape whatever is not ASCII.
_UNSAFE = re.compile(r"[^\w./;:+-]", re.ASCII)


class Names(Record):
    """The file names.json, which the driver reads too. Keys are TPU-MLIR's names."""

    inputs: dict[str, str]
    outputs: list[dict[str, Any]]
    layers: dict[str, dict[str, Any]]
    """Each has the tensor's `name` and `shape` in the source model, and its `operator`."""
    nodes: dict[str, list[str]] = {}
    """For each layer that is left after import, the model's nodes that were fused into it."""

    @classmethod
    def make_safe(cls, graph: Graph, source: Graph) -> "Names":
        """Renames the tensors of `graph` that TPU-MLIR could not read back, and records all."""
        original: dict[str, str] = {}
        for name in [*graph.inputs, *(name for node in graph.nodes for name in node.output)]:
            safe = _UNSAFE.sub("_", name)
            if safe != name:
                safe = unused_name(safe, {*graph.types, *graph.constants, *original})
                _rename(graph, name, safe)
            original[safe] = name

        def described(tensor: str, known: Graph) -> dict[str, Any]:
            name = original.get(tensor, tensor)
            return {"name": name, "shape": known.types[name].shape if name in known.types else None}

        return cls(
            inputs={name: original[name] for name in graph.inputs},
            outputs=[described(name, source) for name in graph.outputs],
            layers={
                f"{name}_{node.op_type}": described(name, source) | {"operator": node.op_type}
                for node in graph.nodes
                for name in filter(None, node.output)
            },
        )

    def record_fusion(self, graph: Graph, imported: Sequence[str]) -> None:
        """A node whose result is gone belongs to the next layer that is left."""
        left = {layer: self.known_prefix(layer) for layer in imported}
        producers = {name: node for node in graph.nodes for name in node.output}
        results = {f"{name}_{node.op_type}": node for name, node in producers.items()}
        survivors = {results[known].name for known in left.values() if known}
        for layer, known in left.items():
            nodes, waiting = [], [results[known]] if known else []
            while waiting:
                node = waiting.pop()
                nodes += [node.name, *graph.folded.get(node.name, [])]
                before = (producers[name] for name in node.input if name in producers)
                waiting += [n for n in before if n.name not in survivors and n.name not in nodes]
            self.nodes[layer] = nodes

    def known_prefix(self, layer: str) -> str | None:
        """The key of `layers` from which the compiler made this name, by adding suffixes."""
        return _longest_prefix(layer, self.layers)

    def nodes_of(self, layer: str) -> list[str]:
        """The model's nodes behind a layer of any later step, the last one first."""
        return self.nodes.get(_longest_prefix(layer, self.nodes) or "", [])


def _longest_prefix(name: str, known: Mapping[str, object]) -> str | None:
    while name and name not in known:
        name = name.rpartition("_")[0]
    return name or None


def _rename(graph: Graph, old: str, new: str) -> None:
    rename(graph, old, new)
    for names in (graph.inputs, graph.outputs):
        names[:] = [new if name == old else name for name in names]
    if old in graph.types:
        graph.types[new] = graph.types[old]
