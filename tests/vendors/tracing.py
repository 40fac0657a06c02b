"""Holds a toolchain's trace against the source model's own tensors."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pytest_npu.compare.outputs import sqnr_db
from pytest_npu.config.project import load_project
from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.models.files import open_model
from pytest_npu.models.runtime import OrtSession
from pytest_npu.toolchains import Job, Request
from pytest_npu.toolchains.registry import load_toolchain


def traced(project, result, model, sample, **quantization):
    """Each layer of a `quantize` result by name, with its SQNR."""
    name, source = result["toolchain"], open_model(project.root / model, {}, None)
    (target,) = Catalogue().match(result["target"])
    request = Request(name, target, Quantization(**quantization), {})
    artifacts = {"quantize": Path(result["artifact"])}
    job = Job(request, project.root, artifacts, {}, lambda: source, None)
    executor = load_toolchain(name, load_project(project.root)).executor("quantize", job)
    (layers,) = executor.trace([sample])
    probe = replace(source.graph(), outputs=[layer.name for layer in layers])
    expected, found = OrtSession(probe.to_model(), optimize=False).run(sample), {}
    for layer in layers:
        wanted = expected[layer.name]
        assert layer.real.shape == wanted.shape
        found[layer.name] = layer, sqnr_db(np.sum(wanted**2), np.sum((layer.real - wanted) ** 2))
    return found
