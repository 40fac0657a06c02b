"""Builds the QDQ model and the context binary, and runs them."""

import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx

from pytest_npu.errors import FindingError, InputError, format_list, suggest
from pytest_npu.models.graph import Graph
from pytest_npu.models.layout import QUANTIZERS
from pytest_npu.models.trained import strip_quantizers
from pytest_npu.results import Finding, Metrics
from pytest_npu.results.fallbacks import by_cause, cpu_fallback
from pytest_npu.tensors import Encoding, Tensors, Traced
from pytest_npu.toolchains.contract import Build, Job, Request
from pytest_npu.toolchains.qnn import tensors
from pytest_npu.toolchains.qnn.options import (
    QUANTIZER_OPTIONS,
    is_float16,
    provider_options,
    quantizer_options,
)
from pytest_npu.toolchains.vendor import DriverRun, VendorToolchain

_QUANTIZED = "quantized.onnx"
_CONTEXT = "model_ctx.onnx"
_SOC_NUMBERS = {"SM8550": "43", "SM8650": "57"}


def quantize(toolchain: VendorToolchain, job: Job) -> Build:
    request, artifact = job.request, job.folder / _QUANTIZED
    graph = _load(job.artifacts["convert"])
    strip_quantizers(graph)
    settled: dict[str, Any] = {}
    findings = []
    if graph.source_encodings or graph.quantized_constants:
        if obstacle := why_not_kept(graph, request):
            if request.quantization.prequantized == "keep":
                key = ("quantization", "prequantized")
                raise InputError(f"`prequantized: keep`, but {obstacle}", key=key)
            message = f"the model's trained scales were dropped: {obstacle}"
            findings.append(Finding(code="requantized", message=message))
            settled = {"prequantized": "requantize"}
        else:
            settled = dict.fromkeys(quantizer_options(request)) | {"prequantized": "keep"}
    elif request.quantization.prequantized == "keep":
        raise InputError(
            "`prequantized: keep`, but the model has no trained scales",
            key=("quantization", "prequantized"),
        )

    if settled.get("prequantized") == "keep":
        shutil.copyfile(job.artifacts["convert"], artifact)
    else:
        onnx.save(graph.to_model(), artifact)
        if not is_float16(request):
            _calibrate(toolchain, job, graph, artifact)
            findings += _ignored_widths(graph, _load(artifact), request)
    # A run that fell back to the CPU says nothing of the HTP, so this stage must tell too.
    arguments = {"provider": provider_options(request)}
    with toolchain.call(job, "place", arguments, files={"model.onnx": artifact}) as done:
        build = _placed(_QUANTIZED, _load(artifact), done.reply)
    no_offload = [finding for finding in build.findings if finding.code == "no-offload"]
    return build.model_copy(update={"options": settled, "findings": findings + no_offload})


def why_not_kept(graph: Graph, request: Request) -> str | None:
    """The HTP holds any trained scales, so only the case can stand in their way."""
    asked, encodings = request.quantization, graph.source_encodings.values()
    weights = [each for each in graph.quantized_constants.values() if each.steps.ndim > 1]
    if not encodings:
        return "only its weights are quantized"
    conflicts = {
        "prequantized": asked.prequantized == "requantize",
        "precision": is_float16(request),
        "activation_bits": any(asked.activation_bits not in (None, e.bits) for e in encodings),
        "weight_bits": any(
            asked.weight_bits not in (None, 8 if abs(each.steps).max() < 256 else 16)
            for each in weights
        ),
        "per_channel": asked.per_channel is False and any(w.encoding is None for w in weights),
        "symmetric": asked.symmetric
        and any(e.zero_point != (e.low + e.high + 1) // 2 for e in encodings),
        "layers": asked.layers,
    }
    for key in (key for key, conflict in conflicts.items() if conflict):
        return f"the case asks for {key}: {str(getattr(asked, key)).lower()}"
    for name in (name for name in request.options if name in QUANTIZER_OPTIONS):
        return f"the case gives the quantizer's option {name}"
    return None


def _calibrate(toolchain: VendorToolchain, job: Job, graph: Graph, model: Path) -> None:
    options = quantizer_options(job.request)
    for name, field in (("nodes_to_exclude", "name"), ("op_types_to_quantize", "op_type")):
        present = dict.fromkeys(getattr(node, field) for node in graph.nodes)
        for absent in (each for each in options.get(name, ()) if each not in present):
            raise InputError(
                f"{name}: the converted model has no '{absent}'; {suggest(absent, present)}",
                key=("options", job.request.toolchain, name),
            )
    usual = options["activation_type"]
    types = {
        tensor: re.sub(r"\d+", str(bits), usual)
        for tensor, bits in tensors.widths(graph, job.request.quantization.layers).items()
    }
    arguments = {
        "quantizer": options,
        "tensor_types": {tensor: kind for tensor, kind in types.items() if kind != usual},
    }
    samples = job.calibration_samples()
    files = {"model.onnx": model}
    with toolchain.call(job, "quantize", arguments, files=files, samples=samples) as done:
        done.keep(_QUANTIZED, model)


def _ignored_widths(graph: Graph, quantized: Graph, request: Request) -> Iterator[Finding]:
    """A pool or a reshape takes its input's encoding, whatever it is told."""
    asked = tensors.widths(graph, request.quantization.layers)
    for layer in tensors.layers(quantized, graph) if asked else ():
        bits = layer["encoding"] and Encoding(*layer["encoding"]).bits
        if bits and asked.get(layer["name"], bits) != bits:
            yield Finding(
                code="option-ignored",
                node=layer["node"],
                message=f"`layers` gives '{layer['node']}' {asked[layer['name']]} bits, but the "
                f"quantizer gave it {bits}",
                hint="give the layer before it the same width",
            )


def compile_context(toolchain: VendorToolchain, job: Job) -> Build:
    quantized = job.artifacts["quantize"]
    arguments = {"provider": provider_options(job.request)}
    with toolchain.call(job, "compile", arguments, files={"model.onnx": quantized}) as done:
        build = _placed("context", _load(quantized), done.reply)
        for finding in build.findings:
            if finding.code == "no-offload":  # there is then no binary
                raise FindingError(finding.code, finding.message, finding.hint)
        context = done.keep("context", job.folder / "context")
    check_target(context / _CONTEXT, job.request)
    size = sum(path.stat().st_size for path in context.glob("*.bin"))
    if not size:
        raise FindingError("toolchain-error", "the provider returned, but left no context binary")
    build.metrics["binary_bytes"] = size
    return build


def _placed(artifact: str, graph: Graph, placed: Mapping[str, list[tuple[str, str]]]) -> Build:
    """Counts the model's own operators, not the quantizers and the provider's changes of layout."""
    names = {node.name for node in graph.nodes}

    def own(side: str) -> dict[str, str]:
        found = {}
        for name, operator in placed[side]:
            # A node that the provider rewrites gets a suffix.
            known = name if name in names else re.sub(r"(_token_\d+)+$", "", name)
            added = known not in names and operator == "Transpose"
            if operator not in QUANTIZERS and not added and known not in graph.inserted:
                found[known] = operator
        return found

    npu, cpu = own("npu"), own("cpu")
    findings = []
    if not npu:
        message = f"no node runs on the HTP; the CPU has {format_list(dict.fromkeys(cpu.values()))}"
        findings.append(Finding(code="no-offload", message=message))
    for operator, nodes in by_cause(cpu).items():
        message = f"the HTP does not take this {operator}; left on the CPU: {format_list(nodes, 3)}"
        findings.append(cpu_fallback(nodes, message))
    metrics: Metrics = {"npu_nodes": len(npu), "cpu_nodes": len(cpu)}
    return Build(artifact=artifact, metrics=metrics, findings=findings)


def check_target(context: Path, request: Request) -> None:
    """A context binary runs as the chip that it was built for, whichever is asked for."""
    notes = {entry.key: entry.value for entry in onnx.load(context).metadata_props}
    stamp = notes.get("ep_compatibility_info.QNNExecutionProvider", "")
    if not (found := re.match(r"v2:\d+:[\d.]+:[\d.]+:(\d+):(\d+):", stamp)):
        return  # another release's stamp; the provider's warning about a chip is fatal even so
    options = provider_options(request)
    for name, built in zip(("htp_arch", "soc_model"), found.groups(), strict=True):
        asked = options.get(name, "")
        number = _SOC_NUMBERS.get(asked.upper(), asked)
        if built != number if number.isdigit() else asked and built == "0":
            raise FindingError(
                "target-mismatch",
                f"the context binary is for {name} {built}, and {request.target.name} has {asked}",
            )


class QuantizedRun(DriverRun):
    """Reads the source's graph only when a trace is asked for."""

    def __init__(self, toolchain: VendorToolchain, job: Job) -> None:
        self._order = _order(job, "model.onnx")
        files = {"model.onnx": job.artifacts["quantize"]}
        super().__init__(toolchain, job, self._order, files, can_trace=True)

    def trace(self, samples: Iterable[Tensors]) -> Iterator[list[Traced]]:
        quantized = _load(self._job.artifacts["quantize"])
        self._order["layers"] = tensors.layers(quantized, self._job.source().graph())
        return super().trace(samples)


def context_run(toolchain: VendorToolchain, job: Job) -> DriverRun:
    context = job.artifacts["compile"]
    check_target(context / _CONTEXT, job.request)
    order = _order(job, f"context/{_CONTEXT}")
    return DriverRun(toolchain, job, order, {"context": context}, evidence="same-simulator")


def _order(job: Job, model: str) -> dict[str, Any]:
    outputs = tensors.outputs(_load(job.artifacts["quantize"]))
    return {"model": model, "provider": provider_options(job.request), "outputs": outputs}


def _load(path: Path) -> Graph:
    return Graph.from_model(onnx.load(path))
