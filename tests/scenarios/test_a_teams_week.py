"""A week with pytest-npu as a required check. A stand-in plays the vendor's tools."""

from collections import Counter

import numpy as np
import onnx
from onnx import numpy_helper

from tests import tiny_model

TARGETS = "--npu-target=630,tda4vm"
VENDOR = """
    from dataclasses import replace

    from faulty_toolchain import Faulty

    class Vendor(Faulty):
        def executor(self, stage, job):
            executor = super().executor(stage, job)
            if stage == "quantize" and job.fingerprint["version"] == "2.0":
                run = executor.run
                executor.run = lambda samples: (
                    replace(each, values={"scores": each.values["scores"] * 0.95})
                    for each in run(samples)
                )
            return executor
"""


def tinted(count, seed):
    """Images that the model sometimes gets wrong, so that it can do a little worse."""
    images, labels = tiny_model.samples(count, seed)
    tints = np.random.default_rng(seed).normal(0, 0.3, (count, tiny_model.CLASSES, 1, 1))
    return images + tints.astype(np.float32), labels


def shift_bias(project, by):
    model = onnx.load(project.root / "model.onnx")
    (bias,) = (each for each in model.graph.initializer if each.name == "dense.b")
    bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) + np.float32(by), bias.name))
    onnx.save(model, project.root / "model.onnx")


def regression(run):
    """Only the baseline may object: every absolute budget still holds."""
    result = run.result("quantize", target="kl630")
    errors = [finding for finding in result["findings"] if finding["severity"] == "error"]
    assert (run.status, [error["code"] for error in errors]) == (1, ["baseline-regressed"])
    assert errors[0]["message"] in run.output
    return errors[0]["message"]


def nightly(project):
    """The results of two machines."""
    for shard in (1, 2):
        project.call("pytest", TARGETS, f"--npu-shard={shard}/2", f"--npu-json={shard}.json")
    return "1.json", "2.json"


def test_a_teams_week(project):
    project.write("tools/vendor_tools.py", VENDOR)
    project.write("tools/vendor-0.dist-info/METADATA", "Name: vendor\nVersion: 0\n")
    entry_point = "[pytest_npu.toolchains]\nvendor = vendor_tools:Vendor\n"
    project.write("tools/vendor-0.dist-info/entry_points.txt", entry_point)
    project.use_stand_ins().add_to_python_path(project.root / "tools")
    project.add_case("toolchain: vendor\n")
    np.save(project.root / "calibration.npy", tinted(100, seed=1)[0])
    np.savez(project.root / "test.npz", **dict(zip("xy", tinted(300, seed=2), strict=True)))
    project.write("thresholds.yaml", "defaults: {findings: {baseline-missing: error}}")
    baseline, model = project.root / "net.baseline.yaml", project.root / "model.onnx"

    # Monday: two workers record the baselines.
    run = project.pytest(TARGETS, "--npu-update-baselines", "-n2")
    assert run.status == 0, run.output
    assert "net.baseline.yaml: stages: 6 added" in run.output
    monday, mondays_model = baseline.read_text(), model.read_bytes()

    # Tuesday: the model is exported again, with float noise in its weights.
    shift_bias(project, 1e-7)
    run = project.pytest("--npu-target=630", "-k", "quantize")
    assert run.status == 0, run.output
    assert run.result("quantize")["since_baseline"]["changed"] == ["model"]
    assert not any(code.startswith("baseline") for code in run.codes("quantize"))

    # Wednesday: slightly worse weights. Float and fixed point lose alike, so no budget sees it.
    shift_bias(project, [0.5, 0, 0])
    run = project.pytest("--npu-target=630", "-k", "quantize")
    message, result = regression(run), run.result("quantize")
    assert message.startswith("top1 fell") and message.endswith("what changed: the model")
    assert 0 < result["baseline"]["top1"] - result["metrics"]["top1"] < 0.03
    model.write_bytes(mondays_model)

    # Thursday: the vendor's new release quantizes worse, and the nightly run says so.
    project.env["FAULTY_VERSION"] = "2.0"
    gate = project.cli("gate", *nightly(project))
    assert gate.status == 1, gate.output
    assert "what changed: the toolchain's version, from 1.0 to 2.0" in gate.output
    assert baseline.read_text() == monday

    # Friday: the team accepts it. The diff shows the version and the figures, and no more.
    run = project.pytest(TARGETS, "--npu-update-baselines")
    assert run.status == 0, run.output
    lines = zip(monday.splitlines(), baseline.read_text().splitlines(), strict=True)
    changed = Counter(new.split(":")[0].strip() for old, new in lines if old != new)
    assert changed.keys() == {"toolchain_version", "fingerprints", "figures", "output_digest"}
    assert changed["figures"] == 2

    # That night all is green, but only if every machine reports.
    first, second = nightly(project)
    gate = project.cli("gate", first)
    assert gate.status == 1 and "2/2" in gate.output, gate.output
    gate = project.cli("gate", first, second)
    assert gate.status == 0, gate.output
