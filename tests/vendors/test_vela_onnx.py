"""ONNX models on vela, against the real onnx2tf."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from pytest_npu.models.tflite.flatbuffer import TfliteFile
from tests.models.onnx_builder import model_of, weights
from tests.project import Project
from tests.vendors.tracing import traced

# Channels, height and width are equal, so a shape does not reveal a wrong layout.
SAMPLES = np.random.default_rng(0).uniform(-1, 1, (24, 8, 8, 8)).astype(np.float32)
NET = """
    [first] a = Conv <pads = [1, 1, 1, 1]> ("in:0", w)
    [relu] b = Relu(a)
    [pool] c = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (b)
    [second] d = Conv(c, v)
    [sizes] s = Shape(template)
    [same] e = Reshape(d, s)
    [gate] "/head/map" = Sigmoid(e)
    [mean] pooled = GlobalAveragePool(b)
"""


def set_up(folder, vendor_python, model, data):
    project = Project(folder)
    project.write("npu.yaml", f"toolchains: {{vela: {{python: {vendor_python('vela')}}}}}")
    onnx.save(model, folder / "net.onnx")
    np.save(folder / "x.npy", SAMPLES)
    return (
        project,
        f"model: net.onnx\ncalibration: {{data: {data}}}\nevaluation: {{data: {data}}}\n",
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory, vendor_python):
    inputs = 'float[1,8,8,8] template, float[1,8,8,8] "in:0"'
    constants = {"w": weights(8, 8, 3, 3), "v": weights(8, 8, 1, 1) / 20}
    model = model_of(NET, inputs=inputs, outputs='pooled, "/head/map"', **constants)
    data = "{template: x.npy, 'in:0': x.npy}"
    project, case = set_up(tmp_path_factory.mktemp("onnx"), vendor_python, model, data)
    project.write("net.npu.yaml", case + "options: {vela: {ignore_ops: LOGISTIC}}")
    return project, project.run_cells("ethos-u55")


def test_every_stage_keeps_the_sources_names_and_layouts(built):
    _, run = built
    assert run.status == 0, run.output
    assert run.result("convert")["metrics"]["sqnr_db"] > 100
    assert 30 < run.result("quantize")["metrics"]["sqnr_db"] < 60
    for stage in ("convert", "quantize", "compile"):
        file = TfliteFile(Path(run.result(stage)["artifact"]).read_bytes(), None)
        shapes = [file.shape(index) for index in (*file.inputs, *file.outputs)]
        assert shapes == [(1, 8, 8, 8), (1, 8, 1, 1), (1, 8, 8, 8)]
        names = [file.names[index] for index in (*file.inputs, *file.outputs)]
        assert names == ["in:0", "pooled", "/head/map"], stage


def test_a_node_on_the_cpu_has_its_onnx_name(built):
    findings = built[1].result("compile")["findings"]
    assert "gate" in [f["node"] for f in findings if f["code"] == "cpu-fallback"]


def test_the_trace_is_in_the_sources_names_and_layout(built):
    project, run = built
    sample = {"template": SAMPLES[:1], "in:0": SAMPLES[:1]}
    layers = traced(project, run.result("quantize"), "net.onnx", sample)
    assert {"b", "c", "pooled", "/head/map"} <= set(layers) and "a" not in layers
    assert all(sqnr > 30 for _, sqnr in layers.values())


def test_an_operator_that_tflite_lacks_fails_convert(tmp_path, vendor_python):
    model = model_of("y = Det(x)", inputs="float[1,8,8,8] x")
    project, case = set_up(tmp_path, vendor_python, model, "x.npy")
    project.write("net.npu.yaml", case)
    run = project.run_cells("ethos-u55", stages=["convert"])
    assert run.status == 1 and "DET" in run.messages("convert").upper(), run.output
