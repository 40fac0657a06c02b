"""Finds the source's tensors in a QDQ graph, and the tensors that `layers` sets a width for."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

from onnx import NodeProto

from pytest_npu.models.graph import Graph
from pytest_npu.models.layout import QUANTIZERS
from pytest_npu.models.parameters import Operand, encoding_of
from pytest_npu.policy import layer_bits

_ACTIVATIONS = ("Relu", "Clip")


def outputs(quantized: Graph) -> list[dict[str, Any]]:
    producers = _producers(quantized)
    return [_entry(quantized, name, name, producers.get(name)) for name in quantized.outputs]


def layers(quantized: Graph, source: Graph) -> list[dict[str, Any]]:
    """The tensors that can become outputs without separating an operator from its quantizer."""
    producers, originals = _producers(quantized), _producers(source)
    consumers = quantized.consumers()

    def is_quantized_next(name: str) -> bool:
        return any(
            user.op_type == "QuantizeLinear"
            or (user.op_type in _ACTIVATIONS and is_quantized_next(user.output[0]))
            for user in consumers[name]
        )

    entries: dict[str, dict[str, Any]] = {}
    for tensor, node in producers.items():
        name, producer = tensor, node
        if node.op_type == "DequantizeLinear":
            quantizer = producers.get(node.input[0])
            if quantizer is None or quantizer.input[0] not in producers:
                continue  # a constant or an input
            producer = producers[quantizer.input[0]]
            name = tensor if tensor in originals else quantizer.input[0]
        elif is_quantized_next(tensor):
            continue
        if name in originals and name in source.types and source.types[name].dtype == "float32":
            layer = originals[name] if producer.op_type in QUANTIZERS else producer
            entries.setdefault(name, _entry(quantized, name, tensor, node) | {"node": layer.name})
    return [entries[name] for name in originals if name in entries]


def widths(graph: Graph, patterns: Mapping[str, int]) -> dict[str, int]:
    """The bits of each float tensor that a layer named in `layers` produces."""
    consumers = graph.consumers()
    bits: dict[str, int] = {}
    for node in graph.nodes:
        fused = [node]
        users = consumers[node.output[0]]
        if len(users) == 1 and users[0].op_type in _ACTIVATIONS:
            fused += users  # the quantizer removes the activation, and gives its output to the node
        names = [name for n in fused for name in (n.name, *graph.folded.get(n.name, ()))]
        if asked := layer_bits(patterns, names):
            for tensor in (name for n in fused for name in n.output):
                if tensor in graph.types and graph.types[tensor].dtype == "float32":
                    bits.setdefault(tensor, asked)
    return bits


def _producers(graph: Graph) -> dict[str, NodeProto]:
    return {name: node for node in graph.nodes for name in node.output if name}


def _entry(graph: Graph, name: str, tensor: str, node: NodeProto | None) -> dict[str, Any]:
    encoding = None
    if node is not None and node.op_type == "DequantizeLinear":
        encoding = encoding_of(graph, Operand(*[*node.input, ""][:3]))
    return {
        "name": name,
        "tensor": tensor,
        "encoding": encoding and astuple(encoding),
        "node": None,
    }
