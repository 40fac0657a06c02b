"""Twenty-one outputs that do not match on the TDA4VH. A stand-in plays TIDL's part."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from pytest_npu.cli import main
from pytest_npu.report.html import html_report
from pytest_npu.results import Results, Run
from tests.stand_ins.vendors.tidl.install import Tools

CASE = """\
model: heads.onnx
calibration: {data: image.npy}
evaluation: {data: image.npy}
thresholds:
  quantize: {min_sqnr_db: 30}
variants:
  providers:
    options: {tidl: {"advanced_options:calibration_iterations": 1}}
  crashing:
    options: {tidl: {"advanced_options:calibration_iterations": 1, tensor_bits: 16}}
  importer:
    options: {tidl: {flow: importer}}
"""
HEADS = [f"head{number}" for number in range(21)]


def heads():
    """Each head magnifies one peak of the image, head 13 most, and clipping cuts peaks off."""
    gains = dict.fromkeys(HEADS, 0.0) | {"head13": 1.0, "head4": 0.01}
    nodes = [
        helper.make_node("Conv", ["image", f"{name}.w"], [name], f"{name}.conv") for name in HEADS
    ]
    weights = [
        numpy_helper.from_array(np.array([1, gain], np.float32).reshape(1, 2, 1, 1), f"{name}.w")
        for name, gain in gains.items()
    ]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 2, 96, 96])
    outputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 1, 96, 96]) for n in HEADS]
    graph = helper.make_graph(nodes, "heads", [image], outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


@pytest.fixture(scope="module")
def run(shared_project):
    project = shared_project
    fault = "segfault", {"tensor_bits": "16"}
    Tools(project.root / "tools", soc="am69a", fault=fault).configure(project)
    onnx.save(heads(), project.root / "heads.onnx")
    image = np.zeros((1, 2, 96, 96), np.float32)
    image[0, 0] = np.random.default_rng(0).uniform(0, 1, (96, 96))
    image[0, 1, 40, 40] = 8
    np.save(project.root / "image.npy", image)
    project.write("heads.npu.yaml", CASE)
    return project.run_cells("tda4vh")


def test_the_worst_of_the_outputs_is_named(run):
    result = run.result("quantize", variant="providers")
    sqnr = {name: figures["sqnr_db"] for name, figures in result["outputs"].items()}
    assert sorted(sqnr) == sorted(HEADS)
    assert min(sqnr, key=sqnr.get) == "head13"
    assert (result["outcome"], result["metrics"]["sqnr_db"]) == ("failed", sqnr["head13"])
    assert "for output 'head13'" in result["findings"][0]["message"]


def test_one_image_for_both_calibration_and_test_is_pointed_out(run):
    for variant in ("providers", "importer"):
        assert {"calibration-small", "calibration-overlap"} <= run.codes(
            "quantize", variant=variant
        )


def test_the_other_flow_does_better_and_the_recorded_defaults_say_why(run):
    assert set(run.outcomes(variant="importer").values()) == {"passed"}, run.output
    worse, better = (
        run.result("quantize", variant=v)["options"] for v in ("providers", "importer")
    )
    assert {
        key: (worse[key], better[key])
        for key in worse.keys() & better.keys()
        if worse[key] != better[key]
    } == {
        "flow": ("onnxruntime", "importer"),
        "range_method": ("percentile", "mean-minmax"),
        "percentile": (99.99, None),
        "bias_correction": (True, False),
    }
    assert (worse["accuracy_level"], worse["advanced_options:calibration_frames"]) == (1, 1)
    assert (better["calibrationOption"], better["numFrames"]) == (0, 1)


def record(results):
    about = Run(complete=True, planned=[result["id"] for result in results], deselected=[])
    return Results(run=about, results=results)


def test_the_report_plots_each_output_worst_first(run):
    html = html_report(record([run.result("quantize", variant="providers")]))
    plots = html.partition("Outputs, worst first")[2]  # the plot of the layers comes before
    plotted = re.findall(r"<svg.*?(head\d+)", plots, re.DOTALL)
    assert (plotted[0], set(plotted)) == ("head13", set(HEADS))


def test_diff_shows_the_options_that_differ(run, shared_project, capsys):
    path = shared_project.write("results.json", record(run.results).model_dump_json())
    assert main(["diff", f"{path}#providers", f"{path}#importer"]) == 1
    assert re.search(r"bias_correction +true +false", capsys.readouterr().out, re.IGNORECASE)


def test_the_crashing_variant_fails_alone(run):
    outcomes = {"convert": "passed", "quantize": "failed", "compile": "blocked"}
    assert run.outcomes(variant="crashing") == outcomes
    crashed = run.result("quantize", variant="crashing")
    assert "SIGSEGV" in run.messages("quantize", variant="crashing")
    assert "status = -1121" in crashed["log"]["telling"]
    assert "no memory plan" in crashed["log"]["meaning"]
    assert crashed["options"]["tensor_bits"] == 16
    assert run.result("compile", variant="providers")["outcome"] == "passed"
