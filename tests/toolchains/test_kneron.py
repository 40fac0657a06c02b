"""The kneron toolchain, through its real launcher and driver, against a stand-in for ktc."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from pytest_npu.config.project import load_project
from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.errors import FindingError, InputError
from pytest_npu.models.files import open_model
from pytest_npu.toolchains import Job, Request
from pytest_npu.toolchains.kneron import driver
from pytest_npu.toolchains.kneron.options import translate
from pytest_npu.toolchains.kneron.report import Report
from pytest_npu.toolchains.registry import load_toolchain
from tests import tiny_model
from tests.process.watching import stopped_in_its_hang
from tests.project import Project
from tests.toolchains.kneron_image import KneronImage

FEW = "stages: {convert: {samples: 3}, quantize: {samples: 30}, compile: {samples: 2}}\n"
PASSED = dict.fromkeys(("convert", "quantize", "compile"), "passed")


def request(target="630", options=None, **quantization):
    return Request(
        "kneron", Catalogue().match(target)[0], Quantization(**quantization), options or {}
    )


def load_kneron(project):
    return load_toolchain("kneron", load_project(project.root))


def job_for(project, run, target="630"):
    folder = project.root / "job"
    folder.mkdir(exist_ok=True)
    artifacts = {result["stage"]: Path(result["artifact"]) for result in run.results}
    source = open_model(project.root / "model.onnx", {}, None)
    fingerprint = run.results[0]["toolchain_fingerprint"]
    return Job(request(target), folder, artifacts, fingerprint, lambda: source, None)


@pytest.fixture(scope="module")
def image(shared_project):
    shared_project.add_case(FEW)
    return KneronImage(shared_project)


@pytest.fixture(scope="module")
def good_run(shared_project, image):
    return shared_project.pytest("--npu-target=630")


@pytest.fixture(scope="module")
def kneron(shared_project, image):
    return load_kneron(shared_project)


@pytest.fixture
def faulty(image, good_run):
    yield image.set_fault
    image.set_fault("")


def test_pytest_drives_all_three_stages(good_run):
    assert good_run.status == 0, good_run.output
    assert good_run.outcomes(toolchain="kneron") == PASSED
    quantized, compiled = good_run.result("quantize"), good_run.result("compile")
    assert 20 < quantized["metrics"]["sqnr_db"] < 60
    assert quantized["artifact"].endswith(".kdp630.scaled.bie")
    assert compiled["artifact"].endswith("models_630.nef")
    assert (compiled["toolchain_version"], compiled["evidence"]) == ("0.33.1", "independent")
    wanted = {"mismatches": 0, "max_lsb": 0, "npu_nodes": 6, "cpu_nodes": 0, "fps": 14.3784}
    assert wanted.items() <= compiled["metrics"].items()
    assert compiled["metrics"]["max_abs_error"] > 0, "the floats differ, and the codes decide"
    wanted = {"platform": "630", "percentage": 0.999, "skip_check": False, "flatbuffer": True}
    assert wanted.items() <= compiled["options"].items()


def test_layers_are_traced_under_their_source_names(shared_project, good_run, kneron):
    executor = kneron.executor("quantize", job_for(shared_project, good_run))
    samples = [{"image": x[None]} for x in tiny_model.samples(2, seed=3)[0]]
    (_, layers), (_, outputs) = executor.trace(samples), executor.run(samples)
    assert [(layer.name, layer.node) for layer in layers[:2]] == [("b", "conv"), ("c", "relu")]
    assert layers[0].values.shape == layers[0].codes.shape == (1, 6, 8, 8)
    np.testing.assert_array_equal(layers[-1].codes, outputs.codes["scores"], strict=True)
    encoding = outputs.encodings["scores"]
    assert (encoding.zero_point, encoding.low, encoding.high) == (0, -128, 127)
    np.testing.assert_allclose(encoding.decode(layers[-1].codes), outputs.values["scores"], 1e-5)


def test_an_artifact_of_another_target_is_not_run(shared_project, good_run, kneron):
    with pytest.raises(FindingError, match="for the KL630, not for kl720") as raised:
        kneron.executor("compile", job_for(shared_project, good_run, "720"))
    assert raised.value.code == "target-mismatch"


@pytest.mark.parametrize(
    ("fault", "stage", "code", "words"),
    [
        ("analysis prints a failure", "quantize", "toolchain-error", "returned, but printed"),
        ("analysis leaves a stub", "quantize", "toolchain-error", "report has no results"),
        ("analysis leaves no file", "quantize", "toolchain-error", "wrote no BIE"),
        ("analysis exits", "quantize", "toolchain-error", "SystemExit"),
        ("analysis aborts", "quantize", "crash", "SIGABRT"),
        ("analysis forgets the platform", "quantize", "target-mismatch", "KL520"),
        ("compile leaves no file", "compile", "toolchain-error", "wrote no NEF"),
        ("compile finds no fixed point", "compile", "toolchain-error", "Cannot found fixed-point"),
        ("compile forgets the platform", "compile", "target-mismatch", "KL520"),
    ],
)
def test_a_failed_build_never_passes(
    shared_project, good_run, kneron, faulty, capfdbinary, fault, stage, code, words
):
    job = job_for(shared_project, good_run)
    samples = [{"image": x[None]} for x in tiny_model.samples(2, seed=3)[0]]
    faulty(fault)
    with pytest.raises(FindingError, match=words) as raised:
        kneron.build(stage, Job(**vars(job) | {"calibration": lambda: samples}))
    assert raised.value.code == code


def test_failures_are_told_with_their_meaning(shared_project, faulty):
    shared_project.add_case(FEW + "quantization: {bias_correction: true}\n", name="told")
    faulty("analysis prints a failure")
    run = shared_project.run_cells("630", cases="told", stages=["quantize"])
    log = run.result("quantize")["log"]
    assert log["telling"].endswith('when running "kdp630/compiler frontend"')
    assert "backtrace.log" in log["meaning"]
    assert any("\N{REPLACEMENT CHARACTER}" in line for line in log["tail"])


def test_a_hang_is_a_timeout(shared_project, faulty):
    def run_for(seconds):
        stages = json.dumps({"convert": {"samples": 3}, "quantize": {"timeout": seconds}})
        shared_project.add_case(f"quantization: {{percentile: 99}}\nstages: {stages}", name="hung")
        return shared_project.run_cells("630", cases="hung", stages=["quantize"])

    faulty("analysis hangs")
    run = stopped_in_its_hang(run_for, lambda run: "| hanging" in run.output)
    assert run.codes("quantize") == {"timeout"}


def test_an_ignored_width_and_a_wrong_code_both_fail(shared_project, faulty):
    shared_project.add_case(FEW + "quantization: {activation_bits: 16}\n", name="wide")
    faulty("analysis ignores widths")
    run = shared_project.run_cells("630", cases="wide", stages=["quantize"])
    assert run.result("quantize")["outcome"] == "failed"
    assert "datapath_bitwidth_mode is int16, but the report says int8" in run.messages("quantize")

    faulty("csim is one step off")
    run = shared_project.run_cells("630", cases="wide", stages=["compile"])
    assert "bit-mismatch" in run.codes("compile")
    assert {"mismatches": 2, "max_lsb": 1}.items() <= run.result("compile")["metrics"].items()


def test_convert_runs_what_the_optimizer_made(project):
    project.add_case(FEW)
    KneronImage(project).set_fault("optimize changes the model")
    assert project.run_cells("630", stages=["convert"]).codes("convert") == {"limit-missed"}


def test_the_oldest_release_without_the_private_api(project):
    project.add_case(FEW)
    KneronImage(project, "v0.24.0").set_fault("the private API is gone")
    run = project.run_cells("720")
    assert run.outcomes() == PASSED, run.output
    assert onnx.load(run.result("convert")["artifact"]).opset_import[0].version == 11

    old = load_kneron(project)
    assert not old.executor("quantize", job_for(project, run, "720")).can_trace
    with pytest.raises(InputError, match="cannot do layers, because it has no option"):
        old.options("quantize", request("730", layers={"conv": 16}))


def test_an_installation_with_no_version_file(project):
    image = KneronImage(project)
    package = project.root / "elsewhere/ktc/__init__.py"
    assert driver.release(type("ktc", (), {"__file__": package})) == "unknown"
    assert (
        driver.release(type("ktc", (), {"__file__": package, "__version__": "v0.3-rc"})) == "0.3+rc"
    )
    assert driver.release(type("ktc", (), {"__file__": image.root / "ktc/x.py"})) == "0.33.1"


def test_a_missing_toolchain_says_how_to_get_it(tmp_path):
    project = Project(tmp_path)
    project.add_case()
    with pytest.raises(InputError, match=r"(?s)No module named 'ktc'.*docker pull kneron/"):
        project.run_cells("630", toolchains=["kneron"])


@pytest.mark.parametrize(
    ("asked", "arguments"),
    [
        (request(), {}),
        (request(weight_bits=4), {"weight_bitwidth_mode": "int4"}),
        (request(range_method="mse"), {"datapath_range_method": "mmse"}),
        (request(percentile=99.99), {"datapath_range_method": "percentage", "percentage": 0.9999}),
        (request(options={"percentage": 1.0}), {"percentage": 1.0, "percentage_16b": 1.0}),
        (request(bias_correction=True), {"optimize": 1}),
        (
            request(range_method="minmax"),
            {"datapath_range_method": "percentage", "percentage": 1.0, "percentage_16b": 1.0},
        ),
        (
            request(activation_bits=8, options={"datapath_bitwidth_mode": "all int8"}),
            {"datapath_bitwidth_mode": "all int8"},
        ),
    ],
)
def test_translation(asked, arguments):
    assert translate(asked).for_stage("quantize") == {"id": 32769, "version": "0001"} | arguments


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        (request("520", activation_bits=16), "cannot do activation_bits: 16 for kl520"),
        (request("720", weight_bits=4), "cannot do weight_bits: 4"),
        (request(range_method="entropy"), "cannot do range_method"),
        (request(range_method="mse", percentile=99), "percentile is for"),
        (request(prequantized="keep"), "cannot do prequantized: keep"),
        (request(layers={"conv": 16}), "only on the KL730"),
        (request(bias_correction=False, options={"optimize": 3}), "conflicts with"),
        (request(options={"percentage": 1, "percentage_16b": 0.9}), "may not be less"),
        (request(options={"percentge": 1}), "did you mean 'percentage'"),
        (request(options={"output_dir": "/data1"}), "no option 'output_dir'"),
        (request(options={"fm_cut": "deep_search"}), "0.33.1 has no option 'fm_cut'"),
    ],
)
def test_refusals(kneron, asked, words):
    with pytest.raises(InputError, match=words):
        kneron.options("quantize", asked)


def test_layers_name_nodes_on_the_kl730(shared_project, image):
    shared_project.add_case(FEW + "quantization: {layers: {norm: 16, den*: 8}}\n", name="layers")
    result = shared_project.run_cells("730", cases="layers", stages=["quantize"]).result("quantize")
    given = json.loads(Path(result["artifact"]).read_bytes().partition(b"\n")[0])["quan_config"]
    assert given == {"conv": {"bitwidth": {"all": 15}}, "dense": {"bitwidth": {"all": 8}}}


def test_cpu_nodes_are_read_from_a_summary_alone():
    listed = "KneronResize: /a/up, b::c//KneronLog2: /d_KNX_log2//KneronPow2: unknown"
    report = Report({"ip_eval/cpu_node": listed, "ip_eval/fps": "2e+03"}, [])
    nodes = {name: (name, "Resize") for name in ("/a/up", "b::c")} | {"/d": ("/d", "Softmax")}
    placement = report.placement(nodes | {"conv": ("conv", "Conv")})
    assert (placement.npu, list(placement.cpu)) == (["conv"], ["/a/up", "b::c", "/d", "unknown"])
    assert "a part of this Softmax" in placement.cpu["/d"]
    assert [f.code for f in report.placement(nodes).findings("quantize")] == ["no-offload"]
    assert report.speed() == {"fps": 2000}
    assert (Report({}, []).placement(nodes), Report({}, []).speed()) == (None, {})


@pytest.mark.parametrize(
    ("arguments", "reported", "ignored"),
    [
        ({"datapath_bitwidth_mode": "mix light"}, "int8", True),
        ({"datapath_bitwidth_mode": "mix light"}, "mixed", False),
        ({"datapath_bitwidth_mode": "all int8"}, "int8", False),
        ({"datapath_bitwidth_mode": "all int8"}, "int16", True),
        ({"quan_config": {"conv": {}}}, "int8", True),
    ],
)
def test_options_are_checked_against_the_report(arguments, reported, ignored):
    report = Report({"datapath bitwidth": reported}, [])
    assert bool(list(report.ignored_options(arguments, "720"))) == ignored


@pytest.mark.parametrize("by_channel", [False, True])
def test_known_scales_turn_floats_and_integers_into_each_other(by_channel):
    true = np.array([0.25, 0.5, 0.125] if by_channel else [0.25] * 3).reshape(3, 1)
    first, second = np.array([[[3, -100], [0, 7], [0, 0]]]), np.array([[[1, 2], [3, 4], [5, 6]]])
    scales = driver.Scales()
    assert scales.to_values(first) is None and scales.to_codes(first * true) is None
    scales.learn(first * true, first)
    np.testing.assert_array_equal(scales.to_values(-first), -first * true)
    assert (scales.to_values(second) is None) == by_channel, "the last channel is not yet seen"
    assert (scales.to_codes(second * true) is None) == by_channel
    scales.learn(second * true, second)
    np.testing.assert_array_equal(scales.to_codes(2 * second * true), 2 * second)
    assert scales.to_codes(second * true + 0.01) is None
    assert scales.encoding(second, 8) == (None if by_channel else (0.25, 0, -128, 127))
    scales.learn(second * true * [1, 3], second)
    assert scales.to_values(second) is None, "these scales differ along another axis"
