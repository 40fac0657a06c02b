"""The `tidl` toolchain, through the real launcher and driver, against a stand-in for TIDL."""

import os
from pathlib import Path

import numpy as np
import pytest

from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.errors import FindingError, InputError, UsageError
from pytest_npu.models.files import open_model
from pytest_npu.toolchains import Job, Request
from pytest_npu.toolchains.tidl import Tidl
from pytest_npu.toolchains.tidl.flows import AO
from tests import tiny_model
from tests.process.watching import stopped_in_its_hang
from tests.stand_ins.vendors.tidl.install import Tools

PASSED = dict.fromkeys(("convert", "quantize", "compile"), "passed")
TDA4VM = Catalogue().profiles["tda4vm"]
IMPORTER = {"flow": "importer"}


def job_for(project, tools, options=None, **settings):
    """For one step at a time, which costs one process where a cell costs seven."""
    project.add_classifier()
    toolchain = Tidl("tidl", tools.settings(**settings), project.root)
    frames = [{"image": x[None]} for x in tiny_model.samples(30, seed=1)[0]]
    (project.root / "job").mkdir()
    return toolchain, Job(
        request=Request("tidl", TDA4VM, Quantization(), options or {}),
        folder=project.root / "job",
        artifacts={"quantize": project.root / "job/artifacts"},
        fingerprint={"version": "11.0", "versions_txt": "AM68PA", "device_name": "0"},
        source=lambda: open_model(project.root / "model.onnx", {}, None),
        calibration=lambda: frames,
    )


def test_a_cell_passes_with_truthful_evidence_and_names_what_fell_back(project):
    tools = Tools(project.root / "TI's tools; v11", fault=("msmc", {})).configure(project)
    project.add_case("""
        quantization: {layers: {conv: 16}}
        options: {tidl: {"deny_list:layer_name": pool}}
    """)
    run = project.run_cells("tda4vm")
    assert run.outcomes() == PASSED, run.output
    convert, quantize, compiled = run.results
    assert [r["evidence"] for r in run.results] == ["independent", "independent", "same-simulator"]
    assert quantize["toolchain_version"] == "11.0.6.0"
    assert convert["metrics"]["sqnr_db"] > 100 > quantize["metrics"]["sqnr_db"] > 20
    assert quantize["metrics"]["top1"] == 1
    figures = {"npu_nodes": 6, "cpu_nodes": 1, "mismatches": 0}
    assert figures.items() <= compiled["metrics"].items()
    assert {f["code"]: f["node"] for f in compiled["findings"]} == {
        "cpu-fallback": "pool",
        "memory-fit": None,
    }
    assert {"model.onnx", "allowedNode.txt", "subgraph_1_tidl_net.bin"} <= set(
        os.listdir(compiled["artifact"])  # noqa: PTH208
    )

    in_float, fixed = tools.calls("compile")
    assert in_float["tensor_bits"] == "32"
    assert fixed[f"{AO}calibration_frames"] == "30"
    assert fixed[f"{AO}output_feature_16bit_names_list"] == "a,b,c"
    paths = ("tidl_tools_path", "artifacts_folder", f"{AO}temp_buffer_dir", f"{AO}nc_temp_info_dir")
    recorded = {key: str(value) for key, value in compiled["options"].items()}
    assert {k: v for k, v in fixed.items() if k not in paths}.items() <= recorded.items()
    assert not Path(fixed["artifacts_folder"]).parent.is_symlink()


def test_another_socs_tools_are_refused_before_they_start(project):
    tools = Tools(project.root / "tools", soc="am68a").configure(project)
    project.add_case()
    run = project.run_cells("tda4vm")
    assert run.codes("convert") == {"target-mismatch"}
    assert "are for am68a" in run.output
    assert tools.calls() == []


@pytest.mark.parametrize(
    ("fault", "options", "code", "said"),
    [
        ("exit", {}, "crash", "status 1"),
        ("no-artifact", {}, "toolchain-error", "left 0 *_tidl_net.bin"),
        ("fallback", {}, "toolchain-error", "fell back from TIDLCompilationProvider"),
        ("segfault", IMPORTER, "crash", "tidl_model_import.out was killed by SIGSEGV"),
        ("no-artifact", IMPORTER, "toolchain-error", "left 0 *_tidl_net.bin"),
        ("uncalibrated", IMPORTER, "toolchain-error", "Skipping Range Collection"),
    ],
)
def test_a_build_that_fails_is_never_a_success(project, fault, options, code, said):
    toolchain, job = job_for(project, Tools(project.root / "tools", fault=(fault, {})), options)
    with pytest.raises(FindingError) as failure:
        toolchain.build("quantize", job)
    assert (failure.value.code, said in str(failure.value)) == (code, True), failure.value


@pytest.mark.parametrize(
    ("fault", "options", "said"),
    [
        (("vx-error", {"call": "execute"}), {}, "VX_ZONE_ERROR"),
        (("no-artifact", {"call": "bench"}), IMPORTER, "no trace of the output 'scores'"),
    ],
)
def test_a_run_that_fails_gives_no_numbers(project, fault, options, said):
    toolchain, job = job_for(project, Tools(project.root / "tools", fault=fault), options)
    toolchain.build("quantize", job)
    with pytest.raises(FindingError, match=said):
        next(toolchain.executor("quantize", job).run(job.calibration()[:1]))


def test_a_hang_is_a_timeout(project):
    def run_for(seconds):
        stages = f"stages: {{convert: {{timeout: {seconds}}}}}"
        project.add_case(f"options: {{tidl: {{flow: importer}}}}\n{stages}")
        return project.run_cells("tda4vm", stages=["convert"])

    Tools(project.root / "tools", fault=("hang", {})).configure(project)
    run = stopped_in_its_hang(run_for, lambda run: "| hanging" in run.output)
    assert run.codes("convert") == {"timeout"}


def test_stock_onnxruntime_is_not_taken_for_tis(project):
    tools = Tools(project.root / "tools")
    toolchain, job = job_for(project, tools, env={})
    with pytest.raises(FindingError, match="this is stock onnxruntime"):
        toolchain.build("convert", job)
    (tools.folder / "tidl_model_import.out").unlink()
    with pytest.raises(UsageError, match=r"(?s)\(stock\).*edgeai-tidl-tools"):
        toolchain.fingerprint(TDA4VM)


def test_missing_tools_are_a_usage_error_that_says_how_to_get_them(project, monkeypatch):
    monkeypatch.delenv("TIDL_TOOLS_PATH", raising=False)
    with pytest.raises(UsageError, match=r"(?s)TIDL_TOOLS_PATH.*edgeai-tidl-tools"):
        Tidl("tidl", {}, project.root).fingerprint(TDA4VM)


def test_more_frames_than_samples_are_refused_at_their_line(project):
    tools = Tools(project.root / "tools")
    toolchain, job = job_for(project, tools, {f"{AO}calibration_frames": 31})
    with pytest.raises(InputError, match="is 31, but `calibration` has 30") as refusal:
        toolchain.build("quantize", job)
    assert refusal.value.key == ("options", "tidl", f"{AO}calibration_frames")


def test_few_frames_and_no_offload_are_reported(project):
    denied = "Conv,BatchNormalization,Relu,AveragePool,GlobalAveragePool,Flatten,Gemm"
    options = {f"{AO}calibration_frames": 2, "deny_list": denied}
    toolchain, job = job_for(project, Tools(project.root / "tools"), options)
    built = toolchain.build("quantize", job)
    assert [finding.code for finding in built.findings] == ["calibration-small", "no-offload"]
    assert built.metrics == {"npu_nodes": 0, "cpu_nodes": 7}


def check_traces(project, tools, options):
    toolchain, job = job_for(project, tools, options)
    toolchain.build("quantize", job)
    samples = job.calibration()[:2]
    stale = Path(f"/tmp/tidl_trace_test_{os.getpid()}_0099_00001_00001_00001x00001.y")
    stale.write_bytes(b"x")
    try:
        traced = list(toolchain.executor("quantize", job).trace(samples))
        assert stale.exists()
    finally:
        stale.unlink(missing_ok=True)
    for sample, layers in zip(samples, traced, strict=True):
        assert [layer.node for layer in layers] == ["relu", "pool", "mean", "flatten", "dense"]
        assert [layer.name for layer in layers] == ["c", "d", "e", "f", "scores"]
        assert layers[2].values.shape == layers[2].codes.shape == (1, 6, 1, 1)
        np.testing.assert_allclose(layers[-1].real, job.source().run(sample)["scores"], atol=0.1)
    assert not np.array_equal(traced[0][0].real, traced[1][0].real)


def test_traces_come_in_execution_order_under_the_models_names(project):
    check_traces(project, Tools(project.root / "tools"), {})
