"""The source model: the user's file, unchanged, run by its own runtime."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from pytest_npu.errors import InputError, format_list, suggest
from pytest_npu.models.graph import Graph
from pytest_npu.models.parameters import Parameters
from pytest_npu.tensors import InputSpec, Shape, Tensors, check_tensor, shape_text


class Source(ABC):
    inputs: list[InputSpec]
    outputs: list[str]
    node_names: list[str]

    @abstractmethod
    def run(self, inputs: Tensors) -> Tensors:
        """Run one sample. Quantized inputs and outputs are given and returned as real values."""

    @abstractmethod
    def parameters(self) -> dict[str, list[Parameters]]:
        """The quantization parameters of each tensor. Empty for a float model."""

    @abstractmethod
    def rounds_activations(self) -> bool:
        """Whether a run quantizes values that depend on the input, and not only weights."""

    @abstractmethod
    def graph(self) -> Graph:
        """The model in ONNX, opset 13 or later, with shapes inferred; QDQ if it is quantized."""


def fixed_shapes(
    declared: Mapping[str, Sequence[int | str] | None], given: Mapping[str, Sequence[int]]
) -> dict[str, Shape]:
    """Each input's shape. A dynamic size is declared by a name; a dynamic batch becomes 1."""
    for name in given:
        if name not in declared:
            raise InputError(
                f"has no input '{name}'; {suggest(name, declared)}",
                key=("model", "input_shapes", name),
            )
    shapes = {}
    for name, sizes in declared.items():
        if name in given:
            shapes[name] = tuple(given[name])
            if sizes is not None and len(sizes) != len(given[name]):
                raise InputError(
                    f"input '{name}' is {shape_text(tuple(sizes))}, "
                    f"which {shape_text(shapes[name])} does not fit",
                    key=("model", "input_shapes", name),
                )
        elif sizes is None or any(isinstance(size, str) for size in sizes[1:]):
            shape = "unknown" if sizes is None else shape_text(tuple(sizes))
            raise InputError(
                f"the shape of input '{name}' is {shape}; give its sizes with "
                f"model: {{path: ..., input_shapes: {{{name}: [...]}}}}"
            )
        else:
            shapes[name] = tuple(1 if isinstance(size, str) else size for size in sizes)
        check_tensor(f"input '{name}'", shapes[name])
    return shapes


def check_cut(outputs: Sequence[str], results: Mapping[str, Sequence[str]]) -> None:
    """Check that `model.outputs` names tensors. `results` has each node's outputs."""
    tensors = dict.fromkeys(name for names in results.values() for name in names if name)
    for index, name in enumerate(outputs):
        key = ("model", "outputs", index)
        if name not in tensors and name in results:
            raise InputError(f"'{name}' is a node; its result is '{results[name][0]}'", key=key)
        if name not in tensors:
            raise InputError(f"computes no tensor '{name}'; {suggest(name, tensors)}", key=key)
        if name in outputs[:index]:
            raise InputError(f"outputs names '{name}' twice: {format_list(outputs)}", key=key)
