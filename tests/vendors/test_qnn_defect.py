"""Real defects of AveragePool in Qualcomm's simulator, and the tools that must find them."""

import numpy as np
import onnx
import pytest

from pytest_npu.cli import main
from pytest_npu.compare.mismatch import attributes_of
from tests.models.onnx_builder import model_of, weights

NETWORK = """
    [conv] a = Conv <pads = [1, 1, 1, 1]> (x, w)
    [relu] b = Relu(a)
    [depthwise] c = Conv <pads = [1, 1, 1, 1], group = 16> (b, dw)
    [residual] d = Add(b, c)
    [pool] e = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (d)
    [mean] f = GlobalAveragePool(e)
    [flatten] g = Flatten(f)
    [dense] y = Gemm(g, fc)
"""
CASE = """\
model: net.onnx
evaluation: test.npy
quantization: {precision: float16}
thresholds: {quantize: {min_sqnr_db: 45}}
"""


@pytest.fixture
def qnn(project, vendor_python, monkeypatch):
    project.write("npu.yaml", f"toolchains: {{qnn: {{python: {vendor_python('qnn')}}}}}")
    monkeypatch.chdir(project.root)
    return project


def test_the_sweep_fails_on_the_defect_and_passes_beside_it(qnn):
    assert main(["sweep", "--target", "sm8650", "--op", "AveragePool", "--out", "sweep"]) == 0
    run = qnn.pytest("sweep", "-m", "quantize", "-k", "k3_s2_p1 and fp16", "--npu-explain=0")
    assert {result["case"]: result["outcome"] for result in run.results} == {
        "sm8650_AveragePool_k3_s2_p1_exclude_pad": "failed",
        "sm8650_AveragePool_k3_s2_p1_include_pad": "passed",
    }, run.output


def add_network(qnn):
    constants = {"w": weights(16, 3, 3, 3), "dw": weights(16, 1, 3, 3), "fc": weights(16, 10)}
    onnx.save(model_of(NETWORK, inputs="float[1,3,32,32] x", **constants), qnn.root / "net.onnx")
    np.save(qnn.root / "test.npy", weights(2, 3, 32, 32))
    qnn.write("net.npu.yaml", CASE)


def test_repro_cuts_it_out_of_a_whole_network(qnn):
    add_network(qnn)
    assert main(["repro", "net.npu.yaml", "--target", "sm8650", "--out", "sent"]) == 0
    (node,) = onnx.load(qnn.root / "sent/model.onnx").graph.node
    assert (node.op_type, attributes_of(node)["strides"]) == ("AveragePool", [2, 2])
    expected, actual = (np.load(qnn.root / f"sent/{n}/0/e.npy") for n in ("expected", "actual"))
    assert np.mean(np.abs(actual - expected) > 0.1) > 0.1


POOLS = """
    [ceil] a = AveragePool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (x)
    [padded] b = AveragePool <kernel_shape = [5, 5], strides = [2, 2], pads = [2, 2, 2, 2]> (x)
    [counted] c = AveragePool <kernel_shape = [5, 5], strides = [2, 2], pads = [2, 2, 2, 2],
                               count_include_pad = 1> (x)
    [maximum] d = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (x)
"""


def test_compile_names_the_float16_defect_unprompted(qnn):
    add_network(qnn)
    result = qnn.run_cells("sm8650", stages=["compile"]).result("compile")
    assert (result["outcome"], result["evidence"]) == ("passed", "same-simulator")
    (warning,) = result["findings"]
    assert (warning["code"], warning["node"]) == ("layer-mismatch", "pool")
    assert result["layer_check"]["clearly_wrong"] == ["e"]
    assert result["metrics"]["layers_checked"] == 8


def test_the_limit_fails_the_two_wrong_8_bit_pools_and_not_their_twins(qnn):
    model = model_of(POOLS, inputs="float[1,16,32,32] x", outputs="a, b, c, d")
    onnx.save(model, qnn.root / "pools.onnx")
    np.save(qnn.root / "x.npy", weights(2, 16, 32, 32))
    data = "calibration: {data: x.npy}\nevaluation: {data: x.npy}\n"
    limit = "thresholds: {compile: {max_layer_lsb: 2}}"
    qnn.write("pools.npu.yaml", f"model: pools.onnx\n{data}{limit}")
    run = qnn.run_cells("sm8650", stages=["compile"])
    result = run.result("compile")
    assert result["outcome"] == "failed" and "bit-mismatch" in run.codes("compile")
    assert result["metrics"].items() >= {"mismatches": 0, "layers_checked": 4}.items()
    wrong = {layer["layer"]: layer["pattern"] for layer in result["layer_check"]["mismatches"]}
    assert wrong.keys() == {"ceil", "padded"} and result["first_bad_layer"] in wrong
    assert all(pattern.startswith("borders only") for pattern in wrong.values())


SWISH = """
    [conv] a = Conv <pads = [1, 1, 1, 1]> (x, w)
    [sigmoid] b = Sigmoid(a)
    [mul] y = Mul(a, b)
"""


def test_a_wrong_conversion_to_float_is_not_blamed_on_the_next_layer(qnn):
    """Read as floats, some values of `a` are one step too high, which the Sigmoid amplifies."""
    model = model_of(SWISH, inputs="float[1,3,208,208] x", w=weights(16, 3, 3, 3))
    onnx.save(model, qnn.root / "swish.onnx")
    np.save(qnn.root / "x.npy", 8 * weights(1, 3, 208, 208))
    data = "calibration: {data: x.npy}\nevaluation: {data: x.npy}\n"
    qnn.write("swish.npu.yaml", f"model: swish.onnx\n{data}")
    check = qnn.run_cells("htp-v73", stages=["compile"]).result("compile")["layer_check"]
    assert (check["layers"], check["changed_outputs"]) == (3, [])
    assert "sigmoid" not in [mismatch["layer"] for mismatch in check["mismatches"]]
