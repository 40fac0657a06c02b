"""Bad input gets file, line and cause, a non-zero exit, and no traceback."""

import numpy as np
import pytest

from tests.project import CASE, Project


def changed(old, new):
    assert old in CASE
    return CASE.replace(old, new)


# For each case: its text, the stage that answers for it, the line, and the cause.
AT_RUN_TIME = {
    "no-model": (changed("model.onnx", "absent.onnx"), "convert", 1, "absent.onnx: cannot be read"),
    "cut-model": (changed("model.onnx", "cut.onnx"), "convert", 1, "is not an ONNX model"),
    "no-data": (changed("calibration.npy", "absent"), "quantize", 2, "absent does not exist"),
    "empty-data": (changed("calibration.npy", "empty"), "quantize", 2, "holds no samples"),
    "no-rows": (changed("calibration.npy", "none.npy"), "quantize", 2, "holds no samples"),
    "uncalibrated": (changed("calibration: {", "# {"), "quantize", 1, "add `calibration"),
    "shape": (changed("calibration.npy", "small.npy"), "quantize", 2, "takes [1, 3, 8, 8]"),
    "nan": (changed("calibration.npy", "nan.npy"), "quantize", 2, "sample 7 of nan.npy holds NaN"),
    "labels": (changed("test.npz#y", "few.npy"), "convert", 3, "59 labels for 60 samples"),
    "metric": (CASE + "thresholds: {quantize: {min: {map: 0.5}}}", "quantize", 4, "cannot measure"),
    "output": (
        CASE + "thresholds: {quantize: {outputs: {score: {min_sqnr_db: 1}}}}",
        "quantize",
        4,
        "did you mean 'scores'",
    ),
    "no-limit": (
        CASE + "thresholds: {quantize: {max_drop: null}}",
        "quantize",
        4,
        "could not fail",
    ),
    "layers": (CASE + "quantization: {layers: {cnov: 16}}", "quantize", 4, "did you mean 'conv'"),
    "option": (CASE + "quantization: {symmetric: false}", "quantize", 4, "kl630 cannot do"),
}


@pytest.fixture(scope="module")
def run(shared_project):
    root = shared_project.add_classifier().root
    calibration = np.load(root / "calibration.npy")
    (root / "cut.onnx").write_bytes((root / "model.onnx").read_bytes()[:500])
    (root / "empty").mkdir()
    np.save(root / "none.npy", calibration[:0])
    np.save(root / "small.npy", calibration[..., :4])
    calibration[7, 1, 2, 3] = np.nan
    np.save(root / "nan.npy", calibration)
    np.save(root / "few.npy", np.zeros(59, int))
    np.save(root / "wrong.npy", (np.arange(60) + 1) % 3)
    for name, (text, *_) in AT_RUN_TIME.items():
        shared_project.write(f"{name}.npu.yaml", text)
    shared_project.write("chance.npu.yaml", changed("test.npz#y", "wrong.npy"))
    return shared_project.pytest("--npu-target=630")


@pytest.mark.parametrize("name", AT_RUN_TIME)
def test_found_when_the_stage_runs(run, name):
    _, stage, line, cause = AT_RUN_TIME[name]
    message = run.messages(stage, case=name)
    assert run.result(stage, case=name)["outcome"] == "failed"
    assert f"{name}.npu.yaml:{line}: " in message
    assert cause in message
    assert message.splitlines()[0] in run.output


def test_no_traceback_and_a_failing_exit(run):
    assert run.status == 1
    assert "Traceback" not in run.output
    assert ".py:" not in run.output


def test_a_model_that_scores_at_chance_fails(run):
    assert run.result("quantize", case="chance")["outcome"] == "failed"
    assert "reference-at-chance" in run.codes("quantize", case="chance")


def test_an_unknown_key_stops_the_run(project):
    project.add_case("quantisation: {activation_bits: 16}")
    run = project.pytest("--npu-target=630")
    assert run.status == 2
    assert "net.npu.yaml:4: unknown key 'quantisation'; did you mean 'quantization'?" in run.output
    assert "Traceback" not in run.output
    assert not run.record["run"]["complete"]


@pytest.mark.parametrize(
    ("more", "arguments", "message"),
    [
        ("", ["--npu-target=kl631"], "unknown target 'kl631'; did you mean 'kl630'?"),
        ("", ["--npu-target="], "holds an empty name"),
        ("", [], "net.npu.yaml:1: the case names no target"),
        ("targets: [630, kl999]", [], "net.npu.yaml:4: unknown target 'kl999'"),
        ("targets: [720]", ["--npu-target=630", "-n", "2"], "no case has a cell for the target"),
    ],
)
def test_usage_errors_exit_with_4(project, more, arguments, message):
    project.add_case(more)
    run = project.pytest(*arguments)
    assert run.status == 4
    assert message in run.output
    assert "Traceback" not in run.output


def test_a_run_in_a_subfolder_cannot_lose_the_projects_limits(project):
    (project.root / "pytest.ini").unlink()
    project.write("thresholds.yaml", "defaults: {quantize: {min_sqnr_db: 99}}")
    inner = Project(project.root / "models")
    inner.write("net.npu.yaml", CASE)
    assert inner.pytest("--npu-target=630", "--collect-only").status == 0
    (inner.root / "pytest.ini").unlink()
    run = inner.pytest("--npu-target=630")
    assert run.status == 4
    assert f"{project.root}/thresholds.yaml would be ignored" in run.output


def test_settings_that_would_go_unheeded_are_pointed_out(project):
    project.write("sub/net.npu.yaml", CASE)
    project.write("sub/thresholds.yaml", "")
    project.write("npu.yaml", "devices: {720: {command: [board]}}")
    run = project.pytest("--npu-target=630", "--npu-device")
    assert run.status == 4
    assert "no case has a cell for a board that npu.yaml lists" in run.output
    assert "sub/thresholds.yaml is ignored" in run.output
