"""What each stage builds."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator

import onnx

from pytest_npu.errors import some
from pytest_npu.fixedpoint import binary
from pytest_npu.fixedpoint.placement import memory_findings
from pytest_npu.fixedpoint.quantizer import quantize as write_program
from pytest_npu.fixedpoint.scheme import Scheme
from pytest_npu.models.graph import Graph
from pytest_npu.results import Figures, Finding, Stage
from pytest_npu.toolchains.contract import Build, Job
from pytest_npu.toolchains.float_model import convert_to_onnx

_PLACEMENT = "placement.json"


def quantize(job: Job) -> Build:
    scheme = Scheme.of(job.request.target, job.request.quantization)
    result = write_program(_converted(job), scheme, job.calibration)
    (job.folder / "quantized.program").write_bytes(binary.serialize(result.program))
    (job.folder / _PLACEMENT).write_text(json.dumps([result.npu_nodes, result.cpu_nodes]))
    requantized = any(finding.code == "requantized" for finding in result.findings)
    return Build(
        artifact="quantized.program",
        metrics=_counts(result.npu_nodes, result.cpu_nodes),
        options={"prequantized": "keep" if result.kept else "requantize" if requantized else None},
        findings=[*result.findings, *_no_offload(result.npu_nodes, result.cpu_nodes)],
    )


def compile_binary(job: Job) -> Build:
    """Which nodes stay in float had to be settled before quantizing; here it is reported."""
    target, quantized = job.request.target, job.artifacts["quantize"]
    program = binary.load(quantized, target.name)
    npu_nodes, cpu_nodes = json.loads(quantized.with_name(_PLACEMENT).read_text())
    name = f"{target.name}.npub"
    size = (job.folder / name).write_bytes(binary.serialize(program))
    return Build(
        artifact=name,
        metrics=_counts(npu_nodes, cpu_nodes) | {"binary_bytes": size},
        findings=[
            *_no_offload(npu_nodes, cpu_nodes),
            *_fallbacks(cpu_nodes),
            *memory_findings(_converted(job), target, size, len(program.layers())),
        ],
    )


def _converted(job: Job) -> Graph:
    return Graph.from_model(onnx.load(job.artifacts["convert"]))


def _counts(npu_nodes: list[str], cpu_nodes: dict[str, str]) -> Figures:
    return {"npu_nodes": len(npu_nodes), "cpu_nodes": len(cpu_nodes)}


def _no_offload(npu_nodes: list[str], cpu_nodes: dict[str, str]) -> Iterator[Finding]:
    if not npu_nodes:
        reasons = some(dict.fromkeys(cpu_nodes.values()), 2)
        yield Finding(code="no-offload", message=f"no node runs on the NPU: {reasons}")


def _fallbacks(cpu_nodes: dict[str, str]) -> Iterator[Finding]:
    by_reason = defaultdict(list)
    for node, reason in cpu_nodes.items():
        by_reason[reason].append(node)
    for reason, nodes in by_reason.items():
        yield Finding(
            code="cpu-fallback",
            node=nodes[0],
            message=f"{reason}; left in float: {some(nodes, 3)}",
            hint="replace the node, or cut the model before it with `model.outputs`",
        )


BUILDERS: dict[Stage, Callable[[Job], Build]] = {
    "convert": convert_to_onnx,
    "quantize": quantize,
    "compile": compile_binary,
}
