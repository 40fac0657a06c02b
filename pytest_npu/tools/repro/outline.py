"""The structure of an ONNX or TFLite model, and the parts that can be cut from it."""

from collections.abc import Collection
from typing import Self

from pydantic import model_validator

from pytest_npu.results import Record


class Operation(Record):
    name: str
    operator: str
    reads: list[str]  # without constants
    makes: list[str]
    is_auxiliary: bool = False  # a quantizer, or computes a weight; it is cut with its neighbours


class Part(Record):
    operations: list[int]
    inputs: list[str]
    outputs: list[str]


class Outline(Record):
    """A model's operations, in execution order. They are referred to by index."""

    format: str
    operations: list[Operation]
    inputs: list[str]
    outputs: list[str]

    @model_validator(mode="after")
    def _mark_constant_operations(self) -> Self:
        varying = set(self.inputs)
        for op in self.operations:
            if varying.intersection(op.reads):
                varying.update(op.makes)
            else:
                op.is_auxiliary = True
        return self

    @property
    def nodes(self) -> list[int]:
        return [index for index, op in enumerate(self.operations) if not op.is_auxiliary]

    def nodes_of(self, part: Part) -> list[Operation]:
        return [op for i in part.operations if not (op := self.operations[i]).is_auxiliary]

    def whole(self) -> Part:
        every = list(range(len(self.operations)))
        return Part(operations=every, inputs=self.inputs, outputs=self.outputs)

    def part(self, nodes: Collection[int]) -> Part:
        """The part that has these nodes, and the quantizers around them."""
        chosen = self._with_auxiliary_before(self._with_auxiliary_after(nodes))
        made = [name for index in chosen for name in self.operations[index].makes]
        read = dict.fromkeys(name for index in chosen for name in self.operations[index].reads)
        used = {name for op in self.operations for name in op.reads}
        return Part(
            operations=chosen,
            inputs=[name for name in read if name not in made],
            outputs=[n for n in made if n in self.outputs or (n in used and n not in read)],
        )

    def layer(self, tensor: str, known: Collection[str]) -> Part:
        """The part that computes a tensor from the nearest known tensors."""
        wanted, chosen, inputs = {tensor}, [], []
        for index, op in reversed(list(enumerate(self.operations))):
            if wanted.intersection(op.makes):
                chosen.append(index)
                ends = [name for name in op.reads if name in known or name in self.inputs]
                inputs += ends
                wanted.update(set(op.reads).difference(ends))
        return Part(operations=chosen[::-1], inputs=list(dict.fromkeys(inputs)), outputs=[tensor])

    def with_readers(self, nodes: Collection[int]) -> frozenset[int]:
        made = {
            name for i in self._with_auxiliary_after(nodes) for name in self.operations[i].makes
        }
        readers = (i for i in self.nodes if made.intersection(self.operations[i].reads))
        return frozenset([*nodes, *readers])

    def with_producers(self, nodes: Collection[int]) -> frozenset[int]:
        read = {
            name for i in self._with_auxiliary_before(nodes) for name in self.operations[i].reads
        }
        producers = (i for i in self.nodes if read.intersection(self.operations[i].makes))
        return frozenset([*nodes, *producers])

    def _with_auxiliary_after(self, nodes: Collection[int]) -> list[int]:
        chosen, made = [], set[str]()
        for index, op in enumerate(self.operations):
            if index in nodes or (op.is_auxiliary and made.intersection(op.reads)):
                chosen.append(index)
                made.update(op.makes)
        return chosen

    def _with_auxiliary_before(self, nodes: Collection[int]) -> list[int]:
        chosen, read = [], set[str]()
        for index, op in reversed(list(enumerate(self.operations))):
            if index in nodes or (op.is_auxiliary and read.intersection(op.makes)):
                chosen.append(index)
                read.update(op.reads)
        return chosen[::-1]
