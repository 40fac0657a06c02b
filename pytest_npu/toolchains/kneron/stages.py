"""What each stage builds, and how each artifact is run. Only child processes import this."""

import json
from pathlib import Path
from typing import Any

import onnx

from pytest_npu.errors import FindingError, format_list
from pytest_npu.models.graph import Graph
from pytest_npu.models.layout import Axes
from pytest_npu.policy import Placement, check_layer_patterns, decide_prequantized, layer_bits
from pytest_npu.results import Metrics, Record, Stage
from pytest_npu.toolchains.contract import Build, Job
from pytest_npu.toolchains.float_model import convert_to_onnx
from pytest_npu.toolchains.kneron.model import prepare
from pytest_npu.toolchains.kneron.options import platform_of, translate
from pytest_npu.toolchains.kneron.report import ignored_options, read_placement, read_speed
from pytest_npu.toolchains.vendor import DriverRun, VendorToolchain

IMPORTED = "converted.onnx"
_NOTES = "model.json"
_FILE_KINDS = {"convert": "onnx", "quantize": "bie", "compile": "nef"}


class Notes(Record):
    """Lies beside each artifact, since a BIE or NEF cannot be read."""

    platform: str
    inputs: list[str]
    outputs: dict[str, list[int]]  # their shapes
    axes: dict[str, Axes]
    placement: Placement | None = None
    speed: Metrics = {}
    output_bits: int = 8

    @classmethod
    def of(cls, job: Job, stage: Stage) -> "Notes":
        notes = cls(**json.loads(job.artifacts[stage].with_name(_NOTES).read_bytes()))
        if notes.platform != platform_of(job.request):
            raise FindingError(
                "target-mismatch",
                f"{job.artifacts[stage].name} is for the KL{notes.platform}, "
                f"not for {job.request.target.name}",
            )
        return notes

    def save(self, job: Job) -> None:
        (job.folder / _NOTES).write_text(self.model_dump_json())

    def arguments(self, job: Job) -> dict[str, Any]:
        version = job.fingerprint["version"]
        return self.model_dump(exclude={"placement", "speed"}) | {"version": version}

    def with_placement(self, job: Job, stage: Stage, build: Build) -> Build:
        return job.with_placement(stage, self.placement, build) if self.placement else build


def convert(toolchain: VendorToolchain, job: Job) -> Build:
    graph = _graph(job.folder / convert_to_onnx(job).artifact)
    axes = prepare(graph, int(job.fingerprint["opset"]))
    prepared = job.folder / "prepared.onnx"
    prepared.write_bytes(graph.to_model().SerializeToString())
    arguments = {"options": dict(job.request.options)}
    with toolchain.call(job, "optimize", arguments, files={"model.onnx": prepared}) as done:
        optimized = _graph(done.keep("optimized.onnx", job.folder / "optimized.onnx"))
    for kind in ("inputs", "outputs"):
        before, after = getattr(graph, kind), getattr(optimized, kind)
        if set(before) != set(after):
            raise FindingError(
                "toolchain-error",
                f"the optimizer changed the model's {kind} from {format_list(before)} to "
                f"{format_list(after)}",
                "cut the model at tensors that survive, with `model.outputs`",
            )
    shapes = {n: list(graph.shape(n)) if n in graph.types else [] for n in optimized.outputs}
    platform = platform_of(job.request)
    Notes(platform=platform, inputs=optimized.inputs, outputs=shapes, axes=axes).save(job)
    return Build(artifact="optimized.onnx")


def quantize(toolchain: VendorToolchain, job: Job) -> Build:
    notes, model = Notes.of(job, "convert"), job.artifacts["convert"]
    nodes = [node.name for node in _graph(model).nodes if node.op_type != "Constant"]
    options, settled = translate(job.request).all, {}
    if job.request.quantization.layers:
        settled["quan_config"] = _node_widths(job, nodes)
    with toolchain.call(
        job,
        "quantize",
        notes.arguments(job) | {"options": options | settled},
        files={"model.onnx": model},
        samples=job.calibration_samples(),
    ) as done:
        bie = done.keep(done.reply["artifact"], job.folder / Path(done.reply["artifact"]).name)
        for path in (done.folder / "analysis").glob("model_fx_report.*"):
            path.rename(job.folder / path.name)
        report = done.reply["report"]
        figures = done.reply["estimate"] | report
        notes.placement, notes.speed = read_placement(figures, done.log, nodes), read_speed(figures)
    width = report.get("output bitwidth", options.get("model_out_bitwidth_mode"))
    notes.output_bits = 15 if width == "int16" else 8
    notes.save(job)
    obstacle = "Kneron's quantizer cannot be skipped, and does not accept existing scales"
    scales = decide_prequantized(job.request.quantization, job.source_is_quantized(), obstacle)
    findings = [*ignored_options(options, report, notes.platform), *scales.findings]
    build = Build(artifact=bie.name, metrics=notes.speed, options=settled, findings=findings)
    return notes.with_placement(job, "quantize", build)


def _node_widths(job: Job, nodes: list[str]) -> dict[str, Any]:
    layers = job.request.quantization.layers
    folded = _graph(job.artifacts["convert"].with_name("prepared.onnx")).folded
    names = {node: [node, *folded.get(node, [])] for node in nodes}
    remaining = [name for group in names.values() for name in group]
    check_layer_patterns(layers, remaining, " after Kneron's optimizer")
    return {
        node: {"bitwidth": {"all": min(bits, 15)}}
        for node in nodes
        if (bits := layer_bits(layers, names[node]))
    }


def compile_nef(toolchain: VendorToolchain, job: Job) -> Build:
    notes, bie = Notes.of(job, "quantize"), job.artifacts["quantize"]
    arguments = notes.arguments(job) | {"options": translate(job.request).all, "file": bie.name}
    with toolchain.call(job, "compile", arguments, files={bie.name: bie}) as done:
        nef = done.keep(done.reply["artifact"], job.folder / Path(done.reply["artifact"]).name)
    notes.save(job)
    build = Build(artifact=nef.name, metrics=notes.speed | {"binary_bytes": nef.stat().st_size})
    return notes.with_placement(job, "compile", build)


def simulator(toolchain: VendorToolchain, job: Job, stage: Stage, *, exact: bool) -> DriverRun:
    """With `exact`, integer codes are always the simulator's own, never derived from floats."""
    notes, artifact = Notes.of(job, stage), job.artifacts[stage]
    arguments = notes.arguments(job)
    arguments |= {"file": artifact.name, "kind": _FILE_KINDS[stage], "exact": exact}
    can_trace = stage == "quantize" and job.fingerprint["layer_dumps"] == "yes"
    if can_trace:
        arguments["tensors"] = _traceable(job, notes)
    return DriverRun(toolchain, job, arguments, {artifact.name: artifact}, can_trace=can_trace)


def _traceable(job: Job, notes: Notes) -> list[tuple[str, list[int], str]]:
    """The optimized model's tensors that the source has too, with their shapes and nodes."""
    model = job.artifacts["convert"]
    known = _graph(model.with_name(IMPORTED)).types
    return [
        (name, notes.outputs.get(name, list(known[name].shape)), node.name)
        for node in _graph(model).nodes
        for name in node.output
        if name in known
    ]


def _graph(path: Path) -> Graph:
    return Graph.from_model(onnx.load(path))


BUILDERS = {"convert": convert, "quantize": quantize, "compile": compile_nef}
