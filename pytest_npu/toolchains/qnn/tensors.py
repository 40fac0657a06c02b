"""Finds the source's tensors in a QDQ graph, and the tensors that `layers` sets a width for."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

from onnx import NodeProto

from pytest_npu.fixedpoint.scheme import matches
from pytest_npu.models.graph import Graph
from pytest_npu.models.layout import QUANTIZERS
from pytest_npu.models.parameters import Operand, encoding_of

_ACTIVATIONS = ("Relu", "Clip")


def outputs(quantized: Graph) -> list[dict[str, Any]]:
    producers = _producers(quantized)
    return [_entry(quantized, name, name, producers.get(name)) for name in quantized.outputs]


def layers(quantized: Graph, source: Graph) -> list[dict[str, Any]]:
    """The tensors that can become outputs without parting an operator from its quantizer."""
    producers, originals = _producers(quantized), _producers(source)
    consumers = quantized.consumers()

    def is_quantized_next(name: str) -> bool:
        return any(
            user.op_type == "QuantizeLinear"
            or (user.op_type in _ACTIVATIONS and is_quantized_next(user.output[0]))
            for user in consumers[name]
        )

    found: dict[str, dict[str, Any]] = {}
    for tensor, node in producers.items():
        name, maker = tensor, node
        if node.op_type == "DequantizeLinear":
            quantizer = producers.get(node.input[0])
            if quantizer is None or quantizer.input[0] not in producers:
                continue  # a constant or an input
            maker = producers[quantizer.input[0]]
            name = tensor if tensor in originals else quantizer.input[0]
        elif is_quantized_next(tensor):
            continue
        if name in originals and name in source.types and source.types[name].dtype == "float32":
            layer = originals[name] if maker.op_type in QUANTIZERS else maker
            found.setdefault(name, _entry(quantized, name, tensor, node) | {"node": layer.name})
    return [found[name] for name in originals if name in found]


def widths(graph: Graph, patterns: Mapping[str, int]) -> dict[str, int]:
    """The bits of each tensor that a named layer makes. The last pattern that matches wins."""
    consumers = graph.consumers()
    found: dict[str, int] = {}
    for node in graph.nodes:
        fused = [node]
        users = consumers[node.output[0]]
        if len(users) == 1 and users[0].op_type in _ACTIVATIONS:
            fused += users  # the quantizer drops it, and the node takes its output over
        names = [name for each in fused for name in (each.name, *graph.folded.get(each.name, ()))]
        asked = [bits for p, bits in patterns.items() if any(matches(n, p) for n in names)]
        for tensor in (name for each in fused for name in each.output) if asked else ():
            if tensor in graph.types and graph.types[tensor].dtype == "float32":
                found.setdefault(tensor, asked[-1])
    return found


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
