"""The float graph, opened up at the tensors that a toolchain traces."""

from collections.abc import Sequence
from dataclasses import replace

from onnx import NodeProto, helper

from pytest_npu.models.graph import Graph
from pytest_npu.models.runtime import Session
from pytest_npu.tensors import Tensors

_GIVEN, _ERROR = "\N{SECTION SIGN}given", "\N{SECTION SIGN}error"


class Probes:
    def __init__(self, graph: Graph, traced: Sequence[str]) -> None:
        self._graph, self._traced = graph, list(traced)
        self._inner = [name for name in traced if name not in graph.inputs]
        self._plain = self._session(graph.nodes, [], self._inner)
        self._forced = self._session(self._reading_given(), [_GIVEN], self._inner)
        self._injecting: Session | None = None

    def exact(self, inputs: Tensors) -> Tensors:
        """Each tensor as the float model computes it."""
        return inputs | self._plain.run(inputs)

    def from_given(self, inputs: Tensors, given: Tensors) -> Tensors:
        """Each tensor as its float layer computes it from the toolchain's tensors before it."""
        return inputs | self._forced.run(inputs | {n + _GIVEN: v for n, v in given.items()})

    def outputs_with(self, inputs: Tensors, errors: Tensors) -> Tensors:
        """The float model's outputs, with an error added to each traced tensor."""
        graph = self._graph
        ends = {name: name + _GIVEN * (name in self._traced) for name in graph.outputs}
        if self._injecting is None:
            nodes = self._reading_given()
            nodes += [helper.make_node("Add", [n, n + _ERROR], [n + _GIVEN]) for n in self._traced]
            self._injecting = self._session(nodes, [_ERROR], list(ends.values()))
        found = self._injecting.run(inputs | {n + _ERROR: v for n, v in errors.items()})
        return {name: found[end] for name, end in ends.items()}

    def _reading_given(self) -> list[NodeProto]:
        nodes, traced = [], set(self._traced)
        for old in self._graph.nodes:
            nodes.append(node := NodeProto())
            node.CopyFrom(old)
            node.input[:] = [name + _GIVEN * (name in traced) for name in old.input]
        return nodes

    def _session(self, nodes: list[NodeProto], suffixes: list[str], outputs: list[str]) -> Session:
        graph = self._graph
        more = {name + suffix: graph.types[name] for name in self._traced for suffix in suffixes}
        opened = replace(
            graph,
            nodes=list(nodes),
            inputs=[*graph.inputs, *more],
            outputs=outputs,
            types=graph.types | more,
        )
        opened.sort()
        opened.prune()
        return Session(opened.to_model(), optimize=False)
