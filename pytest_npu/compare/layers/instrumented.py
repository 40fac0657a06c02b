"""The float model, instrumented to read or replace the tensors that a toolchain traces."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from onnx import NodeProto, helper

from pytest_npu.models.graph import Graph
from pytest_npu.models.runtime import OrtSession
from pytest_npu.tensors import Tensors

_GIVEN, _ERROR = "\N{SECTION SIGN}given", "\N{SECTION SIGN}error"

Injection = Callable[[Tensors, Tensors], Tensors]
"""The float model's outputs for some inputs, with an error added to each traced tensor."""


class InstrumentedModel:
    def __init__(self, graph: Graph, traced: Sequence[str]) -> None:
        self._graph = graph
        self._given = {name: name + _GIVEN for name in traced}
        inner = [name for name in traced if name not in graph.inputs]
        self._plain = self._session(graph.nodes, [], inner)
        self._forced = self._session(self._nodes_reading_given(), [_GIVEN], inner)

    def exact(self, inputs: Tensors) -> Tensors:
        """Each tensor as the float model computes it."""
        return inputs | self._plain.run(inputs)

    def from_given(self, inputs: Tensors, given: Tensors) -> Tensors:
        """Each tensor as its float layer computes it from the toolchain's tensors before it."""
        return inputs | self._forced.run(inputs | {n + _GIVEN: v for n, v in given.items()})

    def into_injection(self) -> Injection:
        """Builds the model that adds errors. The other two are freed: each holds the weights."""
        del self._plain, self._forced
        ends = {name: self._given.get(name, name) for name in self._graph.outputs}
        nodes = self._nodes_reading_given()
        nodes += [helper.make_node("Add", [n, n + _ERROR], [n + _GIVEN]) for n in self._given]
        session = self._session(nodes, [_ERROR], list(ends.values()))

        def outputs_with(inputs: Tensors, errors: Tensors) -> Tensors:
            results = session.run(inputs | {n + _ERROR: v for n, v in errors.items()})
            return {name: results[end] for name, end in ends.items()}

        return outputs_with

    def _nodes_reading_given(self) -> list[NodeProto]:
        nodes = []
        for old in self._graph.nodes:
            nodes.append(node := NodeProto())
            node.CopyFrom(old)
            node.input[:] = [self._given.get(name, name) for name in old.input]
        return nodes

    def _session(
        self, nodes: list[NodeProto], suffixes: list[str], outputs: list[str]
    ) -> OrtSession:
        graph = self._graph
        more = {name + suffix: graph.types[name] for name in self._given for suffix in suffixes}
        changed = replace(
            graph,
            nodes=list(nodes),
            inputs=[*graph.inputs, *more],
            outputs=outputs,
            types=graph.types | more,
        )
        changed.sort()
        changed.prune()
        return OrtSession(changed.to_model(), optimize=False)
