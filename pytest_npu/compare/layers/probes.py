"""The float graph, opened up at the tensors that a toolchain traces."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from onnx import NodeProto, helper

from pytest_npu.models.graph import Graph
from pytest_npu.models.runtime import OrtSession
from pytest_npu.tensors import Tensors

_GIVEN, _ERROR = "\N{SECTION SIGN}given", "\N{SECTION SIGN}error"

Injection = Callable[[Tensors, Tensors], Tensors]
"""The float model's outputs for some inputs, with an error added to each traced tensor."""


class Probes:
    def __init__(self, graph: Graph, traced: Sequence[str]) -> None:
        self._graph, self._traced = graph, list(traced)
        self._inner = [name for name in traced if name not in graph.inputs]
        self._plain = self._session(graph.nodes, [], self._inner)
        self._forced = self._session(self._reading_given(), [_GIVEN], self._inner)

    def exact(self, inputs: Tensors) -> Tensors:
        """Each tensor as the float model computes it."""
        return inputs | self._plain.run(inputs)

    def from_given(self, inputs: Tensors, given: Tensors) -> Tensors:
        """Each tensor as its float layer computes it from the toolchain's tensors before it."""
        return inputs | self._forced.run(inputs | {n + _GIVEN: v for n, v in given.items()})

    def into_injection(self) -> Injection:
        """The other probes are given up for it, since each holds a copy of the weights."""
        del self._plain, self._forced
        ends = {name: name + _GIVEN * (name in self._traced) for name in self._graph.outputs}
        nodes = self._reading_given()
        nodes += [helper.make_node("Add", [n, n + _ERROR], [n + _GIVEN]) for n in self._traced]
        session = self._session(nodes, [_ERROR], list(ends.values()))

        def outputs_with(inputs: Tensors, errors: Tensors) -> Tensors:
            found = session.run(inputs | {n + _ERROR: v for n, v in errors.items()})
            return {name: found[end] for name, end in ends.items()}

        return outputs_with

    def _reading_given(self) -> list[NodeProto]:
        nodes, traced = [], set(self._traced)
        for old in self._graph.nodes:
            nodes.append(node := NodeProto())
            node.CopyFrom(old)
            node.input[:] = [name + _GIVEN * (name in traced) for name in old.input]
        return nodes

    def _session(
        self, nodes: list[NodeProto], suffixes: list[str], outputs: list[str]
    ) -> OrtSession:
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
        return OrtSession(opened.to_model(), optimize=False)
