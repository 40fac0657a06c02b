"""Writes a sweep's models, data and cases. It runs the models, so it is for a child process."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from onnx import helper

from pytest_npu.fixedpoint.profile_check import profile_findings
from pytest_npu.models.files import open_model
from pytest_npu.models.graph import Graph, TensorType
from pytest_npu.models.shape_inference import infer_and_fold
from pytest_npu.tensors import Array, Shape
from pytest_npu.tools.sweep import PRECISIONS, WriteSweep, Written
from pytest_npu.tools.sweep.operators import INPUTS, Config, all_configs, tflite_model

# Each has a count and a peak. Evaluation stays well inside the calibrated ranges.
_DATA = {"calibration": (24, 4.0), "evaluation": (4, 3.0)}


def write_sweep(plan: WriteSweep) -> Written:
    written = Written()
    for config in all_configs():
        if config.operator not in plan.operators:
            continue
        graph = _graph(config)
        model = _serialized(config, graph, plan.format)
        if model is None:
            written.not_in_format.append(config.name)
        elif plan.target.facts.operators and profile_findings(graph, plan.target)[1]["cpu_nodes"]:
            written.on_cpu.append(config.name)
        else:
            _write_case(plan, config, model)
            written.cases.append(config.name)
    return written


def _graph(config: Config) -> Graph:
    named = {f"operand{i}": value for i, value in enumerate(config.constants)}
    constants = {name: value for name, value in named.items() if value is not None}
    operands = [*config.inputs, *(name if name in constants else "" for name in named)]
    node = helper.make_node(config.operator, operands, ["y"], config.name, **config.attributes)
    types = dict.fromkeys(config.inputs, TensorType("float32", config.shape))
    graph = Graph([node], constants, list(config.inputs), ["y"], {"": 13}, types)
    infer_and_fold(graph)
    return graph


def _serialized(config: Config, graph: Graph, model_format: str) -> bytes | None:
    if model_format != "tflite":
        return bytes(graph.to_model().SerializeToString())
    return tflite_model(config, graph.shape("y"))


@cache
def _samples(section: str, name: str, shape: Shape) -> Array:
    """Random samples. Each channel has its own offset, so that its mean is not near zero."""
    count, peak = _DATA[section]
    rng = np.random.default_rng([count, INPUTS.index(name), *shape])
    levels = rng.uniform(-1, 1, (count, shape[1], *[1] * (len(shape) - 2)))
    return ((levels + rng.uniform(-1, 1, (count, *shape[1:]))) * peak / 2).astype(np.float32)


def _write_case(plan: WriteSweep, config: Config, model: bytes) -> None:
    folder, model_file = Path(plan.folder), f"models/{config.name}.{plan.format}"
    for name in ("models", "data"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / model_file).write_bytes(model)
    case: dict[str, Any] = {
        "model": model_file,
        "targets": [plan.target.name],
        "toolchain": plan.toolchain,
    }
    arrays = {}
    for section in _DATA:
        case[section] = {"data": {}}
        for name in config.inputs:
            array = _samples(section, name, config.shape)
            arrays[section, name] = np.moveaxis(array, 1, -1) if plan.format == "tflite" else array
            file = f"data/{section}_{name}_{'x'.join(map(str, config.shape[1:]))}.npy"
            np.save(folder / file, np.ascontiguousarray(arrays[section, name]))
            case[section]["data"][name] = file
    source = open_model(folder / model_file, {}, None)
    results = [
        source.run({name: arrays["evaluation", name][index, None] for name in config.inputs})["y"]
        for index in range(_DATA["evaluation"][0])
    ]
    if not plan.target.facts.operators:  # only a run can show what the NPU supports
        case["thresholds"] = {"findings": {"no-offload": "warning"}}
    case["variants"] = {n: _variant(n, float(np.abs(results).max())) for n in plan.precisions}
    text = yaml.safe_dump(case, sort_keys=False, default_flow_style=None)
    (folder / f"{plan.target.name}_{config.name}.npu.yaml").write_text(text, encoding="utf-8")


def _variant(name: str, peak: float) -> dict[str, Any]:
    precision = PRECISIONS[name]
    limits = {
        "min_sqnr_db": precision.min_sqnr_db,
        "max_abs_error": float(f"{precision.max_error * peak:.2g}"),
    }
    return {"quantization": precision.quantization, "thresholds": {"quantize": limits}}
