"""`sweep` and `repro` on a real defect: a float16 AveragePool in Qualcomm's simulator."""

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


def test_repro_cuts_it_out_of_a_whole_network(qnn):
    constants = {"w": weights(16, 3, 3, 3), "dw": weights(16, 1, 3, 3), "fc": weights(16, 10)}
    onnx.save(model_of(NETWORK, inputs="float[1,3,32,32] x", **constants), qnn.root / "net.onnx")
    np.save(qnn.root / "test.npy", weights(2, 3, 32, 32))
    qnn.write("net.npu.yaml", CASE)
    assert main(["repro", "net.npu.yaml", "--target", "sm8650", "--out", "sent"]) == 0
    (node,) = onnx.load(qnn.root / "sent/model.onnx").graph.node
    assert (node.op_type, attributes_of(node)["strides"]) == ("AveragePool", [2, 2])
    expected, actual = (np.load(qnn.root / f"sent/{n}/0/e.npy") for n in ("expected", "actual"))
    assert np.mean(np.abs(actual - expected) > 0.1) > 0.1
