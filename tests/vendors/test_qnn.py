"""Against the real onnxruntime-qnn."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests import tiny_model
from tests.models.onnx_builder import model_of, weights
from tests.project import Project
from tests.vendors.tracing import traced

SAMPLE = {"image": tiny_model.samples(1, seed=3)[0]}
FEW = "stages: {quantize: {samples: 12}, compile: {samples: 4}}\n"


def configured(project, vendor_python):
    project.write("npu.yaml", f"toolchains: {{qnn: {{python: {vendor_python('qnn')}}}}}")
    return project


@pytest.fixture
def qnn(project, vendor_python):
    return configured(project, vendor_python)


@pytest.fixture(scope="module")
def int8(tmp_path_factory, vendor_python):
    project = configured(Project(tmp_path_factory.mktemp("qnn")), vendor_python)
    project.add_case(FEW)
    return project, project.run_cells("htp-v73")


def add_model(project, body, more="", shape=(1, 4, 6, 6), outputs="y", **constants):
    sizes = ",".join(map(str, shape))
    onnx.save(
        model_of(body, 13, f"float[{sizes}] x", outputs, **constants), project.root / "m.onnx"
    )
    np.save(project.root / "x.npy", weights(3, *shape))
    data = "calibration: {data: x.npy}\nevaluation: {data: x.npy}\n"
    project.write("m.npu.yaml", f"model: m.onnx\n{data}{more}")


def test_the_context_binary_gives_the_quantized_models_codes(int8):
    _, run = int8
    assert run.status == 0, run.output
    quantize, compiled = run.result("quantize"), run.result("compile")
    assert quantize["metrics"]["top1"] == 1 and 30 < quantize["metrics"]["sqnr_db"] < 55
    assert compiled["evidence"] == "same-simulator"
    assert compiled["metrics"].items() >= {"mismatches": 0, "max_lsb": 0, "cpu_nodes": 0}.items()
    assert compiled["metrics"]["npu_nodes"] == 5
    assert list(Path(compiled["artifact"]).glob("*.bin"))


def test_sound_layers_differ_by_rounding_and_the_limit_makes_that_evidence(int8):
    project, first = int8
    measured = first.result("compile")
    assert measured["metrics"]["max_layer_lsb"] <= 2 and measured["metrics"]["layers_checked"] == 5
    assert not measured["findings"]
    limits = "thresholds: {compile: {max_layer_lsb: 2, min_evidence: independent}}"
    project.add_case(FEW + limits, "gated")
    gated = project.run_cells("htp-v73", cases="gated", stages=["compile"]).result("compile")
    assert (gated["outcome"], gated["evidence"], gated["cached"]) == ("passed", "independent", True)


def test_inputs_halfway_between_two_codes_are_not_blamed_on_the_first_layer(qnn):
    add_model(qnn, "y = Conv(x, w)", shape=(1, 3, 16, 16), w=weights(8, 3, 3, 3))
    pixels = np.random.default_rng(0).integers(120, 128, (2, 3, 16, 16))
    pixels[:, 0, 0, :2] = 0, 255
    np.save(qnn.root / "x.npy", (pixels / 127.5 - 1).astype(np.float32))
    result = qnn.run_cells("htp-v73", stages=["compile"]).result("compile")
    assert result["metrics"]["layers_checked"] == 1 and result["metrics"]["max_layer_lsb"] <= 1


def test_layer_normalization_runs_on_the_htp(qnn):
    model = model_of("y = LayerNormalization(x, g, b)", 17, g=weights(8) + 1, b=weights(8))
    onnx.save(model, qnn.root / "m.onnx")
    np.save(qnn.root / "x.npy", weights(3, 4, 6, 8))
    qnn.write("m.npu.yaml", "model: m.onnx\ncalibration: {data: x.npy}\nevaluation: {data: x.npy}")
    figures = qnn.run_cells("htp-v73", stages=["quantize"]).result("quantize")["metrics"]
    assert (figures["npu_nodes"], figures["cpu_nodes"]) == (1, 0) and figures["sqnr_db"] > 30


def test_a_grouped_conv_transpose_has_a_meaning_and_a_workaround(qnn):
    more = "variants: {plain: {}, advised: {quantization: {per_channel: false}}}"
    constants = {"w": weights(4, 2, 1, 3), "b": weights(4)}
    add_model(qnn, "y = ConvTranspose <group = 2> (x, w, b)", more, **constants)
    run = qnn.run_cells("htp-v73", stages=["quantize"])
    assert "per_channel: false" in run.result("quantize", variant="plain")["log"]["meaning"]
    assert run.result("quantize", variant="advised")["outcome"] == "passed", run.output


@pytest.mark.parametrize(("operator", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_a_recurrent_layer_has_a_meaning_and_a_workaround(qnn, operator, gates):
    constants = {"w": weights(1, gates * 8, 6), "r": weights(1, gates * 8, 8)}
    add_model(qnn, f"y = {operator} <hidden_size = 8> (x, w, r)", shape=(1, 1, 6), **constants)
    run = qnn.run_cells("htp-v73,sm8650", stages=["quantize"])
    assert "sm8650" in run.result("quantize", target="htp-v73")["log"]["meaning"]
    assert run.result("quantize", target="sm8650")["outcome"] == "passed", run.output


def test_a_layers_width_is_applied_or_reported(qnn):
    qnn.add_case(FEW + "quantization: {layers: {conv: 16, pool: 8}}")
    result = qnn.run_cells("htp-v73", stages=["quantize"]).result("quantize")
    layers = traced(qnn, result, "model.onnx", SAMPLE)
    assert list(layers) == ["c", "d", "e", "f", "scores"]
    assert [layer.encoding.bits for layer, _ in layers.values()] == [16, 16, 8, 8, 8]
    # onnxruntime's quantizer gives a pool the encoding of its input.
    assert [f["node"] for f in result["findings"] if f["code"] == "option-ignored"] == ["pool"]
    assert layers["c"][0].node == "conv"
    assert min(sqnr for _, sqnr in layers.values()) > 25


def test_16_bits_give_what_8_cannot(qnn):
    more = "quantization: {activation_bits: 16, weight_bits: 16}"
    add_model(qnn, "y = Conv(x, w)", more, w=weights(4, 4, 3, 3))
    result = qnn.run_cells("htp-v73", stages=["quantize"]).result("quantize")
    assert 60 < result["metrics"]["sqnr_db"] < 100


def test_a_qdq_source_keeps_its_scales_and_needs_no_calibration(int8, qnn):
    earlier = int8[1].result("quantize")
    shutil.copy(earlier["artifact"], qnn.add_classifier().root / "qdq.onnx")
    qnn.write("qdq.npu.yaml", "model: qdq.onnx\nevaluation: {data: test.npz#x, samples: 4}")
    result = qnn.run_cells("htp-v73", stages=["quantize"]).result("quantize")
    assert (result["outcome"], result["options"]["prequantized"]) == ("passed", "keep")
    layers = traced(qnn, result, "qdq.onnx", SAMPLE)
    assert len(layers) == 5 and min(sqnr for _, sqnr in layers.values()) > 25


def test_the_float16_pool_defect_is_red_and_its_twin_is_not(qnn):
    pool = "AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], count_include_pad"
    body = f"y = {pool}=0>(x) twin = {pool}=1>(x)"
    add_model(qnn, body, "quantization: {precision: float16}", (1, 16, 32, 32), "y, twin")
    result = qnn.run_cells("sm8650", stages=["quantize"]).result("quantize")
    assert result["outcome"] == "failed" and result["outputs"]["y"]["sqnr_db"] < 15
    assert 50 < result["outputs"]["twin"]["sqnr_db"] < 90  # float32 would be far above


def test_float16_can_be_traced(qnn):
    qnn.add_case(FEW + "quantization: {precision: float16}")
    result = qnn.run_cells("sm8550", stages=["quantize"]).result("quantize")
    layers = traced(qnn, result, "model.onnx", SAMPLE, precision="float16")
    assert list(layers) == ["b", "c", "d", "e", "f", "scores"]
    assert all(40 < sqnr < 100 for _, sqnr in layers.values())


def test_a_node_on_the_cpu_is_named(qnn):
    body = "[conv] a = Conv(x, w) [odd] y = Det(a)"
    add_model(qnn, body, "thresholds: {compile: {max_cpu_nodes: 0}}", w=weights(4, 4, 1, 1))
    result = qnn.run_cells("htp-v68", stages=["compile"]).result("compile")
    assert result["metrics"].items() >= {"npu_nodes": 1, "cpu_nodes": 1, "mismatches": 0}.items()
    assert result["outcome"] == "failed"
    assert [f["node"] for f in result["findings"] if f["code"] == "cpu-fallback"] == ["odd"]


def test_a_model_wholly_on_the_cpu_fails_both_stages(qnn):
    add_model(qnn, "y = Det(x)", "quantization: {precision: float16}")
    run = qnn.run_cells("sm8650", stages=["quantize", "compile"])
    for stage in ("quantize", "compile"):
        assert run.result(stage)["outcome"] == "failed" and "no-offload" in run.codes(stage)


def test_a_value_that_the_provider_would_ignore_fails(qnn):
    more = "quantization: {precision: float16}\noptions: {qnn: {vtcm_mb: -3}}"
    add_model(qnn, "y = Relu(x)", more)
    run = qnn.run_cells("sm8650", stages=["quantize"])
    assert run.status == 1 and "Invalid vtcm_mb" in run.messages("quantize")


def test_it_needs_no_configuration_where_it_is_installed_beside_us(project, vendor_python):
    (beside := project.root / "installed").mkdir()
    for path in Path(vendor_python("qnn")).parents[1].glob("lib/*/site-packages/onnxruntime_qnn*"):
        (beside / path.name).symlink_to(path)
    project.env["PYTHONPATH"] = str(beside)
    project.add_case(FEW)
    run = project.pytest("--npu-target=htp-v81", "net.npu.yaml", "-k", "compile")
    assert run.status == 0, run.output
    assert run.result("compile")["toolchain"] == "qnn"
