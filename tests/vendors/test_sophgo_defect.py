"""A real defect: on the BM1688, an integer AveragePool over a whole feature map is wrong."""

import re

import onnx
import pytest

from pytest_npu.cli import main

POOL = "model/average_pooling2d/AvgPool"
CASE = """\
model: {corpus}/mlperf-tiny/pretrainedResnet.onnx
preprocess: {{color: rgb}}
calibration: {{data: "{corpus}/cifar10/calib200.npz#images", samples: 50}}
evaluation:
  data: {corpus}/cifar10/test1000.npz#images
  labels: {corpus}/cifar10/test1000.npz#labels
  samples: 200
stages: {{convert: {{samples: 8}}, compile: {{samples: 4}}}}
"""


@pytest.fixture(scope="module")
def sophgo(shared_project, vendor_python):
    shared_project.write(
        "npu.yaml", f"toolchains: {{sophgo: {{python: {vendor_python('sophgo')}}}}}"
    )
    return shared_project


@pytest.fixture(scope="module")
def resnet8(sophgo, corpus):
    sophgo.write("resnet8.npu.yaml", CASE.format(corpus=corpus))
    return sophgo.run_cells("cv181x,bm1684x,bm1688", cases="resnet8")


@pytest.mark.parametrize("target", ["cv181x", "bm1684x"])
def test_resnet8_is_exact_and_keeps_its_accuracy(resnet8, target):
    assert set(resnet8.outcomes(target=target).values()) == {"passed"}, resnet8.output
    metrics = resnet8.result("quantize", target=target)["metrics"]
    assert metrics["top1"] >= metrics["top1_reference"] - 0.02 > 0.8
    compiled = resnet8.result("compile", target=target)
    assert (compiled["evidence"], compiled["metrics"]["mismatches"]) == ("independent", 0)


def test_compile_names_the_pool_on_bm1688(resnet8):
    outcomes = resnet8.outcomes(target="bm1688")
    assert outcomes == {"convert": "passed", "quantize": "passed", "compile": "failed"}
    mismatch = resnet8.result("compile", target="bm1688")["mismatch"]
    assert (mismatch["layer"], mismatch["operator"]) == (POOL, "AveragePool")
    assert "its inputs were identical" in resnet8.output


def test_the_workaround_of_the_message_passes(sophgo, resnet8, corpus):
    (suggested,) = re.findall(r"workaround .*`(.*)`", resnet8.output)
    sophgo.write("mended.npu.yaml", CASE.format(corpus=corpus) + suggested)
    run = sophgo.run_cells("bm1688", cases="mended", stages=["compile"])
    assert run.result("compile")["outcome"] == "passed", run.output
    assert run.result("compile")["metrics"]["mismatches"] == 0


def test_repro_cuts_it_to_one_node(sophgo, resnet8, monkeypatch):
    monkeypatch.chdir(sophgo.root)
    assert main(["repro", "resnet8.npu.yaml", "--target", "bm1688", "--out", "sent"]) == 0
    (node,) = onnx.load(sophgo.root / "sent/model.onnx").graph.node
    assert node.op_type == "AveragePool"


def test_the_sweep_finds_it_with_no_model(sophgo, monkeypatch):
    monkeypatch.chdir(sophgo.root)
    assert main(["sweep", "--target", "bm1688", "--op", "AveragePool", "--out", "sweep"]) == 0
    run = sophgo.run_cells("bm1688", cases="sweep/*_whole_map", stages=["compile"])
    assert {result["variant"]: result["outcome"] for result in run.results} == {
        "int8": "failed",
        "fp16": "passed",
    }, run.output
    assert run.result("compile", variant="int8")["mismatch"]["operator"] == "AveragePool"
