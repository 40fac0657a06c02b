"""A model's wiring, in whichever format, and the parts that can be cut from it."""

from collections.abc import Collection

from pytest_npu.results import Record


class Operation(Record):
    name: str
    operator: str
    reads: list[str]  # but for constants
    makes: list[str]
    is_glue: bool = False  # a quantizer, or a step towards a weight: it goes with its neighbours


class Part(Record):
    operations: list[int]
    inputs: list[str]
    outputs: list[str]


class Outline(Record):
    """Operations go by their index, which is in execution order."""

    format: str
    operations: list[Operation]
    inputs: list[str]
    outputs: list[str]

    @property
    def nodes(self) -> list[int]:
        return [index for index, each in enumerate(self.operations) if not each.is_glue]

    def nodes_of(self, part: Part) -> list[Operation]:
        return [each for i in part.operations if not (each := self.operations[i]).is_glue]

    def whole(self) -> Part:
        every = list(range(len(self.operations)))
        return Part(operations=every, inputs=self.inputs, outputs=self.outputs)

    def part(self, nodes: Collection[int]) -> Part:
        """These nodes, between the quantizers that they have in the model."""
        chosen = self._with_glue_before(self._with_glue_after(nodes))
        made = [name for index in chosen for name in self.operations[index].makes]
        read = dict.fromkeys(name for index in chosen for name in self.operations[index].reads)
        used = {name for each in self.operations for name in each.reads}
        return Part(
            operations=chosen,
            inputs=[name for name in read if name not in made],
            outputs=[n for n in made if n in self.outputs or (n in used and n not in read)],
        )

    def layer(self, tensor: str, known: Collection[str]) -> Part:
        """What lies between a tensor and the known ones before it."""
        wanted, chosen, inputs = {tensor}, [], []
        for index, each in reversed(list(enumerate(self.operations))):
            if wanted.intersection(each.makes):
                chosen.append(index)
                ends = [name for name in each.reads if name in known or name in self.inputs]
                inputs += ends
                wanted.update(set(each.reads).difference(ends))
        return Part(operations=chosen[::-1], inputs=list(dict.fromkeys(inputs)), outputs=[tensor])

    def with_readers(self, nodes: Collection[int]) -> frozenset[int]:
        made = {name for i in self._with_glue_after(nodes) for name in self.operations[i].makes}
        readers = (i for i in self.nodes if made.intersection(self.operations[i].reads))
        return frozenset([*nodes, *readers])

    def with_producers(self, nodes: Collection[int]) -> frozenset[int]:
        read = {name for i in self._with_glue_before(nodes) for name in self.operations[i].reads}
        producers = (i for i in self.nodes if read.intersection(self.operations[i].makes))
        return frozenset([*nodes, *producers])

    def _with_glue_after(self, nodes: Collection[int]) -> list[int]:
        chosen, made = [], set[str]()
        for index, each in enumerate(self.operations):
            if index in nodes or (each.is_glue and made.intersection(each.reads)):
                chosen.append(index)
                made.update(each.makes)
        return chosen

    def _with_glue_before(self, nodes: Collection[int]) -> list[int]:
        chosen, read = [], set[str]()
        for index, each in reversed(list(enumerate(self.operations))):
            if index in nodes or (each.is_glue and read.intersection(each.makes)):
                chosen.append(index)
                read.update(each.reads)
        return chosen[::-1]
