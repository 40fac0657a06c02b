"""The rknn toolchain, against the real RKNN-Toolkit2."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from pytest_npu.config.project import load_project
from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.models.files import open_model
from pytest_npu.toolchains import Job, Request
from pytest_npu.toolchains.registry import load_toolchain
from tests import tiny_model
from tests.models.onnx_builder import model_of
from tests.scenarios.test_qat_tflite_on_kl720 import detector

UNLABELLED = "calibration: {data: x.npy}\nevaluation: {data: x.npy}\n"


@pytest.fixture(scope="module")
def project(shared_project, vendor_python):
    settings = {"toolchains": {"rknn": {"python": vendor_python("rknn")}}}
    shared_project.write("npu.yaml", json.dumps(settings))
    shared_project.add_case()
    return shared_project


@pytest.fixture(scope="module")
def plain(project):
    return project.run_cells("rk3588", cases="net")


def quantized(project, name, more, target="rk3588"):
    project.add_case(more, name)
    return project.run_cells(target, cases=name, stages=["quantize"]).result("quantize")


def test_the_simulators_layers_agree_with_our_arithmetic(plain):
    exported = plain.result("compile")
    assert exported["metrics"]["layers_checked"] >= 2 and exported["metrics"]["max_layer_lsb"] <= 1
    assert exported["evidence"] == "build-only"


def test_a_case_with_no_options_is_simulated_and_exported(plain):
    assert plain.status == 0, plain.output
    simulated, exported = plain.result("quantize"), plain.result("compile")
    assert 25 < simulated["metrics"]["sqnr_db"] < 60 and simulated["metrics"]["top1"] == 1
    assert {"quantized_dtype": "w8a8", "model_pruning": False}.items() <= simulated[
        "options"
    ].items()
    assert exported["evidence"] == "build-only" and "mismatches" not in exported["metrics"]
    assert exported["metrics"]["npu_nodes"] > 2
    binary = Path(exported["artifact"]).read_bytes()
    assert binary.startswith(b"RKNN") and b"rk3588" in binary


def test_the_trace_is_on_the_grid_and_near_the_float_model(project, plain):
    source = open_model(project.root / "model.onnx", {}, ["c", "d", "scores"])
    request = Request("rknn", Catalogue().match("rk3588")[0], Quantization(), {})
    artifacts = {result["stage"]: Path(result["artifact"]) for result in plain.results}
    job = Job(request, project.root, artifacts, {}, lambda: source, None)
    executor = load_toolchain("rknn", load_project(project.root)).executor("quantize", job)
    sample = {"image": tiny_model.samples(1, seed=1)[0]}
    (layers,) = executor.trace([sample])
    traced = {layer.name: layer for layer in layers}
    assert [name for name in traced if name in source.outputs] == source.outputs
    for name, values in source.run(sample).items():
        layer = traced[name]
        np.testing.assert_allclose(layer.values, values, atol=4 * layer.encoding.scale)
        np.testing.assert_allclose(layer.encoding.decode(layer.codes), layer.values, atol=1e-5)


def test_float16_with_normalization_in_the_model(project):
    options = "options: {rknn: {mean_values: [[1, 2, 3]], std_values: [[2, 4, 8]]}}\n"
    result = quantized(project, "half", options + "quantization: {precision: float16}", "rk3566")
    assert 55 < result["metrics"]["sqnr_db"] < 100, result


def test_wide_layers_are_finer_than_8_bits_can_be(project):
    """On the calibration data, so that no output is clipped."""
    data = "calibration: {data: calibration.npy}\nevaluation: {data: calibration.npy}\n"
    project.write("wide.npu.yaml", f"model: model.onnx\n{data}quantization:\n  layers: {{'*': 16}}")
    run = project.run_cells("rk3588", cases="wide", stages=["quantize"])
    assert run.status == 0, run.output
    assert run.result("quantize")["metrics"]["sqnr_db"] > 60


def test_a_misspelt_option_is_refused_with_the_toolkits_advice(project):
    result = quantized(project, "misspelt", "options: {rknn: {optimisation_level: 2}}")
    (finding,) = result["findings"]
    assert finding["code"] == "bad-input" and "misspelt.npu.yaml:4" in finding["message"]
    assert "'optimization_level'" in finding["message"]


def test_a_quantized_tflite_model_keeps_its_scales(project):
    detector().save(project.root)
    np.save(project.root / "maps.npy", np.random.default_rng(0).uniform(-1, 1, (4, 8, 6, 3)))
    case = "model: {path: model.tflite, outputs: [box_map, score]}\nevaluation: {data: maps.npy}"
    project.write("trained.npu.yaml", case)
    run = project.run_cells("rk3576", cases="trained", stages=["quantize"])
    result = run.result("quantize")
    assert result["options"]["prequantized"] == "keep", run.output
    assert result["metrics"]["max_abs_error"] <= 2 / 64 + 1e-6


def test_an_operator_with_no_lowering_is_named(project):
    model = model_of("[relu] a = Relu(x) [det] y = Det(a)", inputs="float[1,2,3,3] x")
    onnx.save(model, project.root / "det.onnx")
    np.save(project.root / "x.npy", np.random.default_rng(0).random((4, 2, 3, 3), np.float32))
    project.write("det.npu.yaml", f"model: det.onnx\n{UNLABELLED}")
    run = project.run_cells("rv1106", cases="det", stages=["compile"])
    assert run.result("compile")["metrics"]["cpu_nodes"] == 1, run.output
    assert "needs a custom operator for it; left on the CPU: det" in run.messages("compile")


def test_an_input_of_which_only_the_shape_is_used(project):
    inputs = "float[1,2,3,3] template, float[1,2,3,3] x"
    model = model_of("s = Shape(template) a = Sigmoid(x) y = Reshape(a, s)", inputs=inputs)
    onnx.save(model, project.root / "shape.onnx")
    np.save(project.root / "x.npy", np.random.default_rng(0).random((4, 2, 3, 3), np.float32))
    np.save(project.root / "zeros.npy", np.zeros((4, 2, 3, 3), np.float32))
    data = UNLABELLED.replace("x.npy", "{template: zeros.npy, x: x.npy}")
    project.write("shape.npu.yaml", f"model: shape.onnx\n{data}")
    run = project.run_cells("rk3588", cases="shape", stages=["quantize"])
    assert run.result("quantize")["metrics"]["sqnr_db"] > 40, run.output
