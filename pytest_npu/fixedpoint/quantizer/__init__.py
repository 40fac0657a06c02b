"""Turns a float graph into an integer program for one target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from onnx import NodeProto

from pytest_npu.errors import InputError, format_list
from pytest_npu.fixedpoint.placement import limited_per_channel, why_float
from pytest_npu.fixedpoint.program import Op, Program
from pytest_npu.fixedpoint.quantizer import elementwise, movement, pooling, softmax, weighted
from pytest_npu.fixedpoint.quantizer.builder import ProgramBuilder
from pytest_npu.fixedpoint.quantizer.calibration import (
    Once,
    Samples,
    Statistics,
    calibrate,
    each_time,
)
from pytest_npu.fixedpoint.quantizer.layers import (
    KEEPS_ENCODING,
    WEIGHTED,
    Layer,
    group_layers,
)
from pytest_npu.fixedpoint.quantizer.numbers import same_width
from pytest_npu.fixedpoint.quantizer.prequantized import why_not_kept
from pytest_npu.fixedpoint.scheme import Scheme
from pytest_npu.models.graph import Graph, reads
from pytest_npu.models.trained import strip_quantizers
from pytest_npu.models.work import does_arithmetic
from pytest_npu.policy import decide_prequantized, unused_layer_entries
from pytest_npu.results import Finding

TRANSLATORS: dict[str, Callable[[ProgramBuilder, Layer], None]] = {
    "conv": weighted.conv,
    "dense": weighted.dense,
    "add": elementwise.add,
    "mul": elementwise.product,
    "matmul": elementwise.product,
    "affine": elementwise.affine,
    "prelu": elementwise.prelu,
    "clamp": elementwise.clamp,
    "table": elementwise.table,
    "softmax": softmax.softmax,
    "max_pool": pooling.max_pool,
    "average_pool": pooling.average_pool,
    "reduce_sum": pooling.reduce_sum,
    "extreme": pooling.extreme,
    "reshape": movement.reshape,
    "transpose": movement.transpose,
    "take": movement.take,
    "interpolate": movement.interpolate,
    "pad": movement.pad,
    "concat": movement.concat,
}


@dataclass(frozen=True)
class Quantized:
    program: Program
    npu_nodes: list[str]
    cpu_nodes: dict[str, str]  # each with the reason
    findings: list[Finding]
    kept: bool  # whether the source's quantization parameters were kept
    power_of_two: bool


def quantize(
    graph: Graph, scheme: Scheme, samples: Samples | None, once: Once = each_time
) -> Quantized:
    strip_quantizers(graph)
    encodings = graph.source_encodings
    is_quantized = bool(encodings or graph.quantized_constants)
    obstacle = why_not_kept(graph, scheme)
    scales = decide_prequantized(scheme.asked, is_quantized, obstacle, predicts=True)
    keep = scales.keep
    if samples is None and (not encodings or scheme.asked.prequantized == "requantize"):
        raise InputError(
            "quantizing this model needs data; add `calibration: {data: ...}`", key=("calibration",)
        )
    findings = list(scales.findings)
    if scheme.per_channel and scheme.target.facts.per_channel_only_depthwise and not keep:
        has_depthwise, finding = limited_per_channel(graph)
        scheme = replace(scheme, power_of_two=scheme.power_of_two or has_depthwise)
        findings.append(finding)
    refused = why_float(graph, scheme.target)
    # Without samples, only tensors that the source quantizes have a range, so they must remain.
    layers = group_layers(graph, refused, encodings if keep or not samples else ())
    statistics = (
        _statistics(graph, layers, scheme, samples, keep, once) if samples else Statistics()
    )
    build = ProgramBuilder(graph, layers, scheme, statistics, keep)
    _keep_uncalibrated_in_float(build, layers)

    for in_float, group in groupby(layers, lambda layer: layer.kind == "float"):
        if in_float:
            _add_float_nodes(build, [node for layer in group for node in layer.nodes])
        else:
            for layer in group:
                TRANSLATORS[layer.kind](build, layer)
    for name in graph.outputs:
        if name in graph.constants:
            _add_float_op(build, name, graph.part([], [name]))
    program = build.program
    program.outputs = {name: build.result(name) for name in graph.outputs}
    quantized = {op.inputs[0] for op in program.ops if op.kind == "quantize"}
    for op in program.ops:
        if op.kind == "float":
            op.attrs["quantized_later"] = [name for name in op.outputs if name in quantized]

    findings += _not_modelled(graph, layers, refused, scheme.target.name)
    placed = [
        (n.name, layer) for layer in layers for n in layer.nodes if n.name not in graph.inserted
    ]
    return Quantized(
        program,
        npu_nodes=[name for name, layer in placed if layer.kind != "float"],
        cpu_nodes={name: layer.why_float for name, layer in placed if layer.kind == "float"},
        findings=[*findings, *build.findings, *_unused_entries(build, layers)],
        kept=keep,
        power_of_two=scheme.power_of_two,
    )


def _not_modelled(
    graph: Graph, layers: list[Layer], refused: dict[str, str], target: str
) -> list[Finding]:
    """Warns of the nodes that stay in float here, though the target's NPU would quantize them."""
    reasons = {
        node.name: layer.why_float
        for layer in layers
        for node in layer.nodes
        if layer.kind == "float" and does_arithmetic(node)
        if node.name not in refused and node.name not in graph.inserted
    }
    if not reasons:
        return []
    finding = Finding(
        code="not-modelled",
        node=next(iter(reasons)),
        message=f"these figures are optimistic: {format_list(reasons, 3)} ran in float, but "
        f"{target}'s NPU would use integers ({format_list(dict.fromkeys(reasons.values()), 2)})",
        hint="measure the accuracy with the vendor's toolchain",
    )
    return [finding]


def _unused_entries(build: ProgramBuilder, layers: list[Layer]) -> list[Finding]:
    built = []
    for layer in layers:
        bits = build.override(layer)
        if bits and layer.kind != "float" and same_width(build.encoding(layer.output), bits):
            built.append(layer.source_names(build.graph))
    every_layer = [layer.source_names(build.graph) for layer in layers]
    return unused_layer_entries(build.scheme.asked.layers, every_layer, built)


def _statistics(
    graph: Graph, layers: list[Layer], scheme: Scheme, samples: Samples, keep: bool, once: Once
) -> Statistics:
    integer = [layer for layer in layers if layer.kind != "float"]
    made = {name for layer in integer for name in layer.nodes[-1].output}
    ranges = {name for layer in integer for name in layer.inputs(graph) if name not in made}
    ranges.update(layer.output for layer in integer if layer.kind not in KEEPS_ENCODING - {"clamp"})
    if keep:
        clamped = {layer.node.input[0] for layer in integer if layer.kind == "clamp"}
        ranges.difference_update(graph.source_encodings, clamped.difference(made))
    # Clipping would make the highest probabilities equal.
    unclipped = {layer.output for layer in integer if layer.kind == "softmax"}
    corrected = [layer for layer in integer if layer.kind in WEIGHTED and scheme.bias_correction]
    return calibrate(
        graph,
        samples,
        ranges=sorted(ranges),
        histograms=sorted(ranges - unclipped) if scheme.range_method != "minmax" else [],
        logarithmic=scheme.range_method == "percentile",
        means=set() if keep else {layer.node.input[0] for layer in corrected},
        once=once,
    )


def _keep_uncalibrated_in_float(build: ProgramBuilder, layers: list[Layer]) -> None:
    """Mark layers with no range as float: the float part of an uncalibrated quantized model."""
    integer: set[str] = set()
    for layer in layers:
        if layer.kind == "float":
            continue
        inputs = layer.inputs(build.graph)
        if layer.kind == "clamp":
            ready = inputs[0] in integer or build.has_range(layer.output)
        else:
            ready = all(name in integer or build.has_range(name) for name in inputs) and (
                layer.kind in KEEPS_ENCODING or build.has_range(layer.output)
            )
        if ready:
            integer.update(layer.nodes[-1].output)
        else:
            layer.kind = "float"
            layer.why_float = "the source model leaves it in float, and there is no `calibration`"


def _add_float_nodes(build: ProgramBuilder, nodes: list[NodeProto]) -> None:
    graph = build.graph
    inside = {node.name for node in nodes}
    needed = {n for node in graph.nodes if node.name not in inside for n in reads(node)}
    needed.update(graph.outputs)
    outputs = [name for node in nodes for name in node.output if name in needed]
    _add_float_op(build, nodes[0].name, graph.part(nodes, outputs))


def _add_float_op(build: ProgramBuilder, op_name: str, part: Graph) -> None:
    inputs = [build.real(name) for name in part.inputs]
    onnx_bytes = np.frombuffer(part.to_model().SerializeToString(), np.uint8)
    attrs = {"input_names": part.inputs}
    build.add_op(Op("float", op_name, inputs, part.outputs, attrs, {"onnx": onnx_bytes}))
    for name in part.outputs:
        build.add_real(name)
