"""The ONNX graph under construction, and the two layouts in which a tensor may stand in it.

ONNX convolves channels-first. A tensor keeps its own name in its own layout; its channels-first
twin is NAME::nchw. Each is made only when something asks for it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import helper

from pytest_npu.errors import InputError, format_list
from pytest_npu.models.graph import Graph, TensorType
from pytest_npu.models.parameters import DERIVED
from pytest_npu.models.tflite.flatbuffer import TfliteFile, inputs_of, outputs_of
from pytest_npu.tensors import Array, Shape

TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
_FUSED_BOUNDS = {2: (-1, 1), 3: (0, 6)}
_RELU, _TANH = 1, 4


class Importer:
    def __init__(self, file: TfliteFile, observed: Callable[[int], Array]) -> None:
        self.file, self._observed = file, observed
        self.graph = Graph([], {}, [], [], {"": 13})
        self._forms: dict[tuple[int, bool], str] = {}
        self._count = 0
        # Weights behind a DEQUANTIZE are imported as they are stored.
        self._dequantized = file.dequantized()
        self.op: Any = None  # the operator being imported
        for index in file.inputs:
            name = file.names[index]
            dtype = "float32" if file.encoding(index) else file.dtype(index).name
            self.graph.inputs.append(name)
            self.graph.types[name] = TensorType(dtype, self.shape(index))
            self._forms[index, False] = self._requantized(index, name, f"{name}{DERIVED}real")

    def begin(self, op: Any) -> None:
        self.op, self.inputs, self.options = op, inputs_of(op), op.builtinOptions
        self.outputs = outputs_of(op)
        self._own_nodes: list[Any] = []

    def refuse(self, what: str) -> InputError:
        results = format_list(self.file.names[index] for index in self.outputs)
        name = self.file.operator_name(self.op)
        return InputError(f"{name} '{results}' has {what}, which is not supported")

    def shape(self, index: int) -> Shape:
        return self._observed(index).shape

    def is_variable(self, index: int) -> bool:
        return (index, False) in self._forms or (index, True) in self._forms

    def is_channels_first(self, *indices: int) -> bool:
        """Does any of these exist channels-first, so that working there spares a Transpose?"""
        return any((index, True) in self._forms for index in indices)

    def values(self, position: int) -> Array:
        """An input that must not depend on the data."""
        if self.is_variable(self.inputs[position]):
            raise self.refuse(f"an input (number {position}) that depends on the data")
        return self._observed(self.inputs[position])

    def _fresh(self, purpose: str) -> str:
        self._count += 1
        owner = self.file.names[self.outputs[0]] if self.op else ""
        return f"{owner}{DERIVED}{purpose}{self._count}"

    def number(self, value: ArrayLike, dtype: Any = np.int64) -> str:
        return self.graph.add_constant(self._fresh("constant"), np.asarray(value, dtype))

    def node(self, op_type: str, *inputs: str, **attrs: Any) -> str:
        """Add one of the nodes that the operator comes to."""
        name = self._fresh(op_type.lower())
        self.graph.nodes.append(helper.make_node(op_type, inputs, [name], name, **attrs))
        self._own_nodes.append(self.graph.nodes[-1])
        return name

    def _plumb(self, op_type: str, inputs: list[str], output: str, **attrs: Any) -> str:
        name = f"{output}{DERIVED}{op_type.lower()}"
        self.graph.nodes.append(helper.make_node(op_type, inputs, [output], name, **attrs))
        self.graph.inserted.add(name)
        return output

    def rearranged(self, x: str, op_type: str, *inputs: str, **attrs: Any) -> str:
        """A change of shape that ONNX's form of the operator needs, and no chip would."""
        return self._plumb(op_type, [x, *inputs], self._fresh("view"), **attrs)

    def tensor(self, index: int, channels_first: bool = False) -> str:
        """A tensor's real values. Channels-first, a constant is padded to rank 4."""
        if not self.is_variable(index):
            return self.weights(index, TO_NCHW if channels_first else None)
        if (index, channels_first) not in self._forms:
            other, name = self._forms[index, not channels_first], self._name(index, channels_first)
            order = TO_NCHW if channels_first else TO_NHWC
            self._forms[index, channels_first] = self._plumb("Transpose", [other], name, perm=order)
        return self._forms[index, channels_first]

    def weights(self, index: int, order: Shape | None = None) -> str:
        """A constant with its axes in this order, behind a DequantizeLinear if it is quantized."""
        index = self._dequantized.get(index, index)
        values, found = self._observed(index), self.file.quantization(index)
        name, axis = f"{self.file.names[index]}{DERIVED}{self._count}", found[2] if found else 0
        self._count += 1
        if order:
            missing = len(order) - values.ndim
            values = values.reshape((1,) * missing + values.shape).transpose(order)
            axis = order.index(axis + missing) if found and len(found[0]) > 1 else 0
        if found is None:
            return self.graph.add_constant(
                name, values.astype(np.float32) if values.dtype == np.float16 else values
            )
        if values.dtype.name not in ("int8", "uint8", "int32"):
            raise self.refuse(f"{values.dtype} weights")
        codes = self.graph.add_constant(name, values)
        parameters = self._parameters(index, codes)
        return self._plumb("DequantizeLinear", [codes, *parameters], f"{codes}real", axis=axis)

    def _parameters(self, index: int, owner: str) -> list[str]:
        found = self.file.quantization(index)
        assert found is not None
        scale, zero_point = found[0].squeeze(), found[1].squeeze().astype(self.file.dtype(index))
        return [
            self.graph.add_constant(f"{owner}{DERIVED}scale", scale),
            self.graph.add_constant(f"{owner}{DERIVED}zero_point", zero_point),
        ]

    def _name(self, index: int, channels_first: bool) -> str:
        return self.file.names[index] + f"{DERIVED}nchw" * channels_first

    def _requantized(self, index: int, real: str, result: str) -> str:
        if (encoding := self.file.encoding(index)) is None:
            return real
        if encoding.bits != 8:
            raise InputError(
                f"tensor '{self.file.names[index]}' has {encoding.bits}-bit codes; of quantized "
                "TFLite models, those with 8-bit activations are supported"
            )
        codes = f"{self.file.names[index]}{DERIVED}codes"
        parameters = self._parameters(index, codes)
        self._plumb("QuantizeLinear", [real, *parameters], codes)
        return self._plumb("DequantizeLinear", [codes, *parameters], result)

    def with_codes_of(self, index: int, value: str, gain: float = 1.0) -> str:
        """A step within an operator that keeps a tensor's codes, at `gain` times its scale."""
        if self.file.encoding(index) is None:
            return value
        codes = self._fresh("codes")
        scale, zero_point = self._parameters(index, codes)
        self.graph.constants[scale] = np.asarray(self.graph.constants[scale] * np.float32(gain))
        self._plumb("QuantizeLinear", [value, scale, zero_point], codes)
        return self._plumb("DequantizeLinear", [codes, scale, zero_point], self._fresh("real"))

    def define(
        self,
        value: str,
        channels_first: bool = False,
        position: int = 0,
        shape: Shape | None = None,
    ) -> None:
        """Finish one output: its fused activation, its quantization, any last shape, its name."""
        index = self.outputs[position]
        fused = getattr(self.options, "fusedActivationFunction", 0)
        if fused in _FUSED_BOUNDS:
            value = self.node(
                "Clip", value, *(self.number(b, np.float32) for b in _FUSED_BOUNDS[fused])
            )
        elif fused in (_RELU, _TANH):
            value = self.node("Relu" if fused == _RELU else "Tanh", value)
        elif fused:
            raise self.refuse(f"the fused activation {fused}")
        name = self._name(index, channels_first)
        if shape is not None:
            value = self._requantized(index, value, self._fresh("flat"))
            self._plumb("Reshape", [value, self.number(shape)], name)
        elif self.file.encoding(index):
            self._requantized(index, value, name)
        elif self._own_nodes and self.graph.nodes[-1].output[0] == value:
            self.graph.nodes[-1].output[0] = name
        else:
            self._plumb("Identity", [value], name)
        self._forms[index, channels_first] = name

        # TFLite's operators have no names, so each goes by that of its output.
        if self._own_nodes:
            first, *rest = self._own_nodes
            first.name = self.file.names[index]
            self.graph.folded |= {node.name: [first.name] for node in rest}
        self._own_nodes = []
