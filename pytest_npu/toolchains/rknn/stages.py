"""What each stage builds, and how the simulator is run. Only child processes import this."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import astuple
from itertools import count
from pathlib import Path
from typing import Any

import onnx

from pytest_npu.errors import FindingError, InputError
from pytest_npu.fixedpoint.scheme import matches
from pytest_npu.models.graph import Graph, subgraphs
from pytest_npu.models.layout import rename, strip_layout_transposes
from pytest_npu.models.older_opsets import lower_opset
from pytest_npu.models.trained import strip_quantizers
from pytest_npu.results import Finding
from pytest_npu.tensors import Tensors
from pytest_npu.toolchains.contract import Build, Job
from pytest_npu.toolchains.float_model import convert_to_onnx
from pytest_npu.toolchains.rknn.options import config_arguments
from pytest_npu.toolchains.rknn.placement import Placement
from pytest_npu.toolchains.vendor import DriverRun, VendorToolchain

_NEWEST_OPSET = 19
_LONGEST_NAME = 100  # the toolkit cuts names at 128 characters, and adds suffixes of its own
_QUANTIZED = "quantized"
_RECIPE = "recipe.json"


def convert(toolchain: VendorToolchain, job: Job) -> Build:
    return convert_to_onnx(job)


def quantize(toolchain: VendorToolchain, job: Job) -> Build:
    """The artifact is a folder, from which the driver builds the same model every time."""
    model = onnx.load(job.artifacts["convert"])
    source, in_float = Graph.from_model(model), Graph.from_model(model)
    strip_quantizers(in_float)
    config = config_arguments(job.request)
    keep, findings = _decide_keeping(job, in_float, config)
    graph = Graph.from_model(model) if keep else in_float
    calibrate = not keep and job.request.quantization.precision != "float16"
    axes = strip_layout_transposes(graph)
    lower_opset(graph, _NEWEST_OPSET)
    tensors = _traceable(graph, source)
    wide = _wide_nodes(job, graph)
    recipe: dict[str, Any] = {
        "config": config,
        "calibrate": calibrate,
        "inputs": graph.inputs,
        "outputs": graph.outputs,
        "axes": axes,
        "nodes": [node.name for node in graph.nodes],
        "tensors": tensors,
        "wide": {
            k: [name for n in nodes for name in (n.name, *n.output)] for k, nodes in wide.items()
        },
        "encodings": {n: astuple(e) for n, e in in_float.source_encodings.items()} if keep else {},
    }
    folder = Path(tempfile.mkdtemp(dir=job.folder))
    folder.chmod(0o777)  # a container's user writes into the copy
    (folder / "model.onnx").write_bytes(graph.to_model().SerializeToString())
    (folder / _RECIPE).write_text(json.dumps(recipe))
    samples: Iterable[Tensors] = job.calibration_samples() if calibrate else ()
    try:
        with toolchain.call(job, "quantize", files={_QUANTIZED: folder}, samples=samples) as done:
            done.keep(_QUANTIZED, job.folder / _QUANTIZED)
    except FindingError as error:
        if error.code == "bad-input":  # the toolkit's word on an option
            raise InputError(str(error), key=("options", toolchain.name)) from None
        raise
    shutil.rmtree(folder)
    placement = Placement.read(done.log, recipe["nodes"])
    findings += placement.not_widened([node.name for nodes in wide.values() for node in nodes])
    treatment = "keep" if keep else "requantize" if job.source().parameters() else None
    return Build(
        artifact=_QUANTIZED,
        metrics=placement.metrics(),
        options=done.reply | config | {"do_quantization": calibrate, "prequantized": treatment},
        findings=[*findings, *placement.no_offload()],
    )


def _decide_keeping(job: Job, graph: Graph, config: dict[str, Any]) -> tuple[bool, list[Finding]]:
    wanted = job.request.quantization
    if not (graph.source_encodings or graph.quantized_constants):
        obstacle = "the model has no trained scales"
    elif not graph.source_encodings:
        obstacle = "only its weights are quantized"
    elif wanted.prequantized == "requantize":
        obstacle = "the case asks for it"
    elif wanted.precision == "float16" or wanted.layers or config["quantized_dtype"] != "w8a8":
        obstacle = "the case asks for other widths"
    elif config["quantized_method"] != "channel":
        obstacle = "the case asks for other scales for the weights"
    else:
        return True, []
    if wanted.prequantized == "keep":
        raise InputError(
            f"`prequantized: keep`, but {obstacle}", key=("quantization", "prequantized")
        )
    finding = Finding(code="requantized", message=f"the model was quantized afresh: {obstacle}")
    return False, [finding] if graph.source_encodings or graph.quantized_constants else []


def _traceable(graph: Graph, source: Graph) -> list[dict[str, Any]]:
    """The tensors that the source has too. Those with long names get short ones in `graph`."""
    found = []
    aliases = (f"~{number}" for number in count())
    can_rename = not any(subgraphs(node) for node in graph.nodes)
    consumers = graph.consumers()
    for node in graph.nodes:
        for name in list(node.output):
            known, inner = graph.types.get(name), name not in graph.outputs
            if known is None or known.dtype != "float32" or name not in source.types:
                continue
            alias = name
            if inner and can_rename and len(name) > _LONGEST_NAME:
                alias = name[:60] + next(aliases)
                rename(graph, name, alias)
                graph.types[alias] = known
            # The toolkit gives the input of a Relu the Relu's own range, which cuts it short.
            cut = [user.op_type for user in consumers[name]] in (["Relu"], ["Clip"])
            if not inner or (known == source.types[name] and not cut):
                found.append(
                    {"name": name, "alias": alias, "shape": known.shape, "node": node.name}
                )
    return found


def _wide_nodes(job: Job, graph: Graph) -> dict[str, list[onnx.NodeProto]]:
    """The nodes that each pattern of `layers` widens. The last pattern that matches wins."""
    wide: dict[str, list[onnx.NodeProto]] = {}
    layers = job.request.quantization.layers
    for node in graph.nodes if job.request.quantization.activation_bits != 16 else ():
        names = [node.name, *graph.folded.get(node.name, [])]
        fitting = [pattern for pattern in layers if any(matches(n, pattern) for n in names)]
        if fitting and layers[fitting[-1]] == 16:
            wide.setdefault(fitting[-1], []).append(node)
    return wide


def export(toolchain: VendorToolchain, job: Job) -> Build:
    nodes = _recipe(job)["nodes"]
    with toolchain.call(job, "export", files={_QUANTIZED: job.artifacts["quantize"]}) as done:
        binary = done.keep("model.rknn", job.folder / f"{job.request.target.name}.rknn")
    placement = Placement.read(done.log, nodes)
    return Build(
        artifact=binary.name,
        metrics=placement.metrics() | {"binary_bytes": binary.stat().st_size},
        findings=[*placement.no_offload(), *placement.fallbacks()],
    )


def simulator(toolchain: VendorToolchain, job: Job) -> DriverRun:
    _recipe(job)
    return DriverRun(toolchain, job, {}, {_QUANTIZED: job.artifacts["quantize"]}, can_trace=True)


def _recipe(job: Job) -> dict[str, Any]:
    recipe: dict[str, Any] = json.loads((job.artifacts["quantize"] / _RECIPE).read_bytes())
    built_for = recipe["config"]["target_platform"]
    if built_for != config_arguments(job.request)["target_platform"]:
        raise FindingError(
            "target-mismatch",
            f"the model was quantized for {built_for}, not for {job.request.target.name}",
        )
    return recipe


BUILDERS = {"convert": convert, "quantize": quantize, "compile": export}
