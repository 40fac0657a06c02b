"""What each stage builds."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import onnx

from pytest_npu.fixedpoint import binary
from pytest_npu.fixedpoint.placement import memory_findings, no_offload, placement_findings
from pytest_npu.fixedpoint.quantizer import quantize as write_program
from pytest_npu.fixedpoint.scheme import Scheme
from pytest_npu.models.graph import Graph
from pytest_npu.results import Metrics, Stage
from pytest_npu.toolchains.contract import Build, Job
from pytest_npu.toolchains.float_model import convert_to_onnx

_PLACEMENT = "placement.json"


def quantize(job: Job) -> Build:
    scheme = Scheme.of(job.request.target, job.request.quantization)
    converted = str(job.artifacts["convert"])
    result = write_program(
        _converted(job), scheme, job.calibration, lambda key, work: job.once([converted, key], work)
    )
    (job.folder / "quantized.program").write_bytes(binary.serialize(result.program))
    (job.folder / _PLACEMENT).write_text(json.dumps([result.npu_nodes, result.cpu_nodes]))
    requantized = any(finding.code == "requantized" for finding in result.findings)
    return Build(
        artifact="quantized.program",
        behaviour=_behaviour(job, job.folder / "quantized.program"),
        metrics=_counts(result.npu_nodes, result.cpu_nodes),
        options={"prequantized": "keep" if result.kept else "requantize" if requantized else None},
        findings=[*result.findings, *no_offload(len(result.npu_nodes), result.cpu_nodes)],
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
        behaviour=_behaviour(job, quantized, job.folder / name),
        metrics=_counts(npu_nodes, cpu_nodes) | {"binary_bytes": size},
        findings=[
            *placement_findings(len(npu_nodes), cpu_nodes),
            *memory_findings(_converted(job), target, size, len(program.layers())),
        ],
    )


def _behaviour(job: Job, *files: Path) -> str:
    """Chips of one family often get the same program, but for the target's name in it."""
    programs = (replace(binary.load(file, job.request.target.name), target="") for file in files)
    return " ".join(hashlib.sha256(binary.serialize(each)).hexdigest() for each in programs)


def _converted(job: Job) -> Graph:
    return Graph.from_model(onnx.load(job.artifacts["convert"]))


def _counts(npu_nodes: list[str], cpu_nodes: dict[str, str]) -> Metrics:
    return {"npu_nodes": len(npu_nodes), "cpu_nodes": len(cpu_nodes)}


BUILDERS: dict[Stage, Callable[[Job], Build]] = {
    "convert": convert_to_onnx,
    "quantize": quantize,
    "compile": compile_binary,
}
