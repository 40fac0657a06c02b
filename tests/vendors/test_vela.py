"""Against the real litert-quantizer, TFLite Micro and Vela."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pytest_npu.models.tflite.flatbuffer import TfliteFile
from tests.models.tflite.builder import RELU, Net, options, window
from tests.project import Project
from tests.vendors.tracing import traced

SAMPLES = np.random.default_rng(0).uniform(-1, 1, (24, 16, 16, 3)).astype(np.float32)
DATA = "calibration: {data: x.npy}\nevaluation: {data: x.npy, samples: 8}\n"


def old_float_model():
    """With no signature and no new operator codes, and too large for its weights to stay inline."""
    net = Net()
    x = net.input([1, 16, 16, 3], name="image")
    settings = window("Conv2D", fusedActivationFunction=RELU)
    x = net.op("CONV_2D", [x, net.weights(8, 3, 3, 3), net.weights(8)], settings, name="conv")
    x = net.op("RESHAPE", [x, net.constant([1, -1])], name="flat")
    dense = [x, net.weights(160, 2048), net.weights(160)]
    net.op("FULLY_CONNECTED", dense, options("FullyConnected"), name="dense")
    for code in net.model.operatorCodes:
        code.builtinCode = 0
    return net


def set_up(folder, vendor_python):
    project = Project(folder)
    project.write("npu.yaml", f"toolchains: {{vela: {{python: {vendor_python('vela')}}}}}")
    old_float_model().save(project.root)
    np.save(project.root / "x.npy", SAMPLES)
    return project


@pytest.fixture(scope="module")
def from_float(tmp_path_factory, vendor_python):
    project = set_up(tmp_path_factory.mktemp("vela"), vendor_python)
    project.write("net.npu.yaml", f"model: model.tflite\n{DATA}")
    return project, project.run_cells("ethos-u55,ethos-u65,ethos-u85")


@pytest.fixture
def int8(from_float, tmp_path, vendor_python):
    """Runs a case on the model that the quantizer wrote."""
    project = set_up(tmp_path, vendor_python)
    quantized = from_float[1].result("quantize", target="ethos-u55")["artifact"]
    shutil.copy(quantized, project.root / "int8.tflite")

    def run(more, stages=("compile",), model="int8.tflite"):
        project.write("net.npu.yaml", f"model: {model}\nevaluation: {{data: x.npy}}\n{more}")
        return project.run_cells("ethos-u55", stages=stages)

    return run


def test_a_float_model_is_quantized_and_compiled_for_each_target(from_float):
    _, run = from_float
    assert run.status == 0, run.output
    assert 30 < run.result("quantize", target="ethos-u55")["metrics"]["sqnr_db"] < 50
    compiled = [result for result in run.results if result["stage"] == "compile"]
    for result in compiled:
        metrics = result["metrics"]
        assert result["evidence"] == "build-only" and "mismatches" not in metrics
        assert (metrics["npu_nodes"], metrics["cpu_nodes"]) == (3, 0) and metrics["sram_kib"] > 2
    assert len({result["metrics"]["cycles"] for result in compiled}) == 3


def test_the_trace_is_in_the_sources_names_and_layout(from_float):
    project, run = from_float
    result = run.result("quantize", target="ethos-u55")
    layers = traced(project, result, "model.tflite", {"image": SAMPLES[:1]})
    assert list(layers) == ["conv::nchw", "flat", "dense"]
    assert all(layer.encoding.bits == 8 and sqnr > 30 for layer, sqnr in layers.values())


def test_16_bit_ranges_hold_the_one_extreme_sample(tmp_path, vendor_python):
    project, samples = set_up(tmp_path, vendor_python), SAMPLES.copy()
    samples[20, 0, 0, 0] = 5
    np.save(tmp_path / "x.npy", samples)
    model = "{path: model.tflite, outputs: [conv]}"
    project.write("net.npu.yaml", f"model: {model}\n{DATA}quantization: {{activation_bits: 16}}")
    result = project.run_cells("ethos-u85", stages=["quantize"]).result("quantize")
    assert result["outcome"] == "passed" and list(result["outputs"]) == ["conv"]
    file = TfliteFile(Path(result["artifact"]).read_bytes(), None)
    encoding = file.encoding(file.inputs[0])
    assert (encoding.bits, encoding.real_range[1]) == (16, pytest.approx(5, rel=1e-3))


def test_an_int8_model_is_kept_and_cut(int8):
    run = int8("", None, "{path: int8.tflite, outputs: [flat]}")
    assert run.status == 0, run.output
    assert run.result("convert")["metrics"]["mismatches"] == 0
    assert run.result("quantize")["options"]["prequantized"] == "keep"
    assert run.result("quantize")["metrics"]["max_abs_error"] == 0
    assert run.result("compile")["metrics"]["npu_nodes"] == 2


def test_an_int8_model_is_not_passed_off_as_16_bits(int8):
    run = int8("quantization: {activation_bits: 16}", ["quantize"])
    assert run.status == 1 and "vela cannot do activation_bits: 16" in run.messages("quantize")


def test_placement_and_budgets_can_fail(int8, tmp_path):
    (tmp_path / "board.ini").write_text(
        "[System_Config.Board]\naxi0_port=Sram\naxi1_port=OffChipFlash\n"
        "core_clock=1e8\nSram_clock_scale=1.0\nOffChipFlash_clock_scale=0.25\n[Memory_Mode.Tiny]\n"
        "const_mem_area=Axi1\narena_mem_area=Axi0\ncache_mem_area=Axi0\narena_cache_size=512\n"
    )
    board = "config: board.ini, system_config: Board, memory_mode: Tiny"
    run = int8(
        f"options: {{vela: {{ignore_ops: FULLY_CONNECTED, {board}}}}}\n"
        "thresholds: {compile: {max_sram_kib: 1, max_cycles: 10, max_cpu_nodes: 0}}"
    )
    result = run.result("compile")
    missed = {check["limit"] for check in result["checks"] if not check["passed"]}
    assert missed == {"max_sram_kib", "max_cycles", "max_cpu_nodes"}
    assert "the arena has 0.5 KiB" in run.messages("compile")
    assert [f["node"] for f in result["findings"] if f["code"] == "cpu-fallback"] == ["dense"]


def test_a_model_wholly_on_the_cpu_fails(int8):
    run = int8("options: {vela: {ignore_ops: 'CONV_2D,RESHAPE,FULLY_CONNECTED'}}")
    assert run.status == 1 and "no-offload" in run.codes("compile")
