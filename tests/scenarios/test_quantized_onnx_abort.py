"""A quantized ONNX model kills the notebook. A stand-in plays TIDL's part."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.stand_ins.vendors.tidl.install import Tools

QDQ_CASE = "model: qdq.onnx\nevaluation: {data: test.npz#x}\n"


def add_qdq_case(project, more=""):
    weights = np.random.default_rng(0).integers(-127, 127, (4, 3, 3, 3)).astype(np.int8)
    constants = {"w": weights, "w.step": np.float32(0.004), "step": np.float32(0.03)}
    node = helper.make_node
    nodes = [
        node("QuantizeLinear", ["image", "step", "zero"], ["xq"]),
        node("DequantizeLinear", ["xq", "step", "zero"], ["x"]),
        node("DequantizeLinear", ["w", "w.step", "zero"], ["wr"]),
        node("Conv", ["x", "wr"], ["y"], "conv"),
        node("QuantizeLinear", ["y", "step", "zero"], ["yq"]),
        node("DequantizeLinear", ["yq", "step", "zero"], ["out"]),
    ]
    graph = helper.make_graph(
        nodes,
        "qdq",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 8, 8])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, [1, 4, 6, 6])],
        [
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in (constants | {"zero": np.int8(0)}).items()
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, project.add_classifier().root / "qdq.onnx")
    project.write("a_qdq.npu.yaml", QDQ_CASE + more)


def test_a_release_known_not_to_take_the_model_is_never_started(project):
    tools = Tools(project.root / "tools", release="08_06_00_00").configure(project)
    add_qdq_case(project)
    run = project.run_cells("tda4vm")
    assert run.outcomes() == {"convert": "failed", "quantize": "blocked", "compile": "blocked"}
    assert run.codes("convert") == {"prequantized-unsupported"}
    assert "TIDL 8.6.0.0" in run.output
    assert "prequantized: requantize" in run.output
    assert tools.calls() == []


def test_that_release_takes_the_model_once_it_is_quantized_afresh(project):
    Tools(project.root / "tools", release="08_06_00_00").configure(project)
    add_qdq_case(
        project,
        "calibration: calibration.npy\nquantization: {prequantized: requantize}\n"
        "thresholds: {quantize: {min_sqnr_db: 15}}",
    )
    run = project.run_cells("tda4vm", stages=["quantize"])
    assert run.outcomes() == {"quantize": "passed"}, run.output
    assert "requantized" in run.codes("quantize")


def test_a_later_release_keeps_the_trained_scales_with_no_calibration(project):
    tools = Tools(project.root / "tools", soc="am68a", release="09_01_00_00").configure(project)
    add_qdq_case(project)
    run = project.run_cells("am68a", stages=["convert", "quantize"])
    assert run.outcomes() == {"convert": "passed", "quantize": "passed"}, run.output
    assert run.result("quantize")["options"]["prequantized"] == "keep"
    in_float, options = tools.calls("compile")
    assert in_float["tensor_bits"] == "32"
    assert options["advanced_options:prequantized_model"] == "1"


def test_with_an_unknown_release_the_abort_is_one_failed_test_and_the_run_goes_on(project):
    tools = Tools(project.root / "tools", release="08_06_00_00").configure(project)
    (tools.folder / "version.yaml").unlink()
    add_qdq_case(project)
    project.add_case(name="b_float")
    run = project.run_cells("tda4vm", stages=["convert", "quantize"])
    assert [r["outcome"] for r in run.results] == ["passed", "failed", "passed", "passed"]
    aborted = run.result("quantize", case="a_qdq")
    assert run.codes("quantize", case="a_qdq") == {"crash"}
    assert "SIGABRT" in run.output
    assert "terminate called after throwing" in aborted["log"]["tail"][-1]
    assert aborted["log"]["replay"]
