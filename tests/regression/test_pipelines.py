"""The commands of the pipelines in ci/, on a project with two cells and three shards."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import tiny_model
from tests.regression.records import command

ROOT = Path(__file__).parents[2]


def npu_sh(project, *arguments, **variables):
    inherited = {k: v for k, v in project.environment().items() if not k.startswith("GITHUB_")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [ROOT / "ci/npu.sh", *arguments],
        cwd=project.root,
        env=inherited | {"PATH": path, "NPU_TARGETS": "kl630"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout


@pytest.fixture(scope="module")
def sharded(shared_project):
    shared_project.add_case(name="a")
    shared_project.add_case(name="b")
    for shard in ("1/3", "2/3", "3/3"):
        status, output = npu_sh(shared_project, "run", "kl630", shard)
        assert status == 0, output
    assert "shard 3/3 is empty" in output
    return shared_project


@pytest.fixture
def copy(sharded, project):
    shutil.copytree(sharded.root, project.root, dirs_exist_ok=True)
    return project


def test_the_gate_passes_publishes_and_keeps_a_base(copy):
    summary = copy.root / "step-summary"
    status, output = npu_sh(copy, "gate", GITHUB_STEP_SUMMARY=str(summary))
    assert (status, "6 planned, 6 passed" in output) == (0, True), output
    assert "✅" in summary.read_text()
    assert (copy.root / "npu-report/index.html").exists()
    assert len(list(copy.root.glob("npu-report/allure-results/*-result.json"))) == 6

    assert npu_sh(copy, "keep-base")[0] == 0
    status, output = npu_sh(copy, "gate", NPU_JOBS_RESULT="cancelled")
    assert (status, "nothing moved" in output) == (1, True)
    assert "failed" in (copy.root / "npu-report/summary.md").read_text()


def test_the_gate_fails_without_a_shard_a_target_or_any_results(copy):
    (copy.root / "npu-results/kl630.3of3.json").unlink()
    status, output = npu_sh(copy, "gate", NPU_TARGETS="630,720", NPU_TOOLCHAINS="kneron")
    assert status == 1
    for said in ("shard 3/3 is missing", "kl720 has no result", "kneron built nothing for kl630"):
        assert said in output
    shutil.rmtree(copy.root / "npu-results")
    status, output = npu_sh(copy, "gate")
    assert (status, "no file matches" in output) == (2, True)
    assert not (copy.root / "npu-report/index.html").exists()


def test_a_shard_knows_the_inputs_of_cells_that_are_not_its_own(copy, capsys):
    """And of no others: the copy lies in another folder."""
    np.save(copy.root / "calibration.npy", tiny_model.samples(30, seed=9)[0])
    copy.write("thresholds.yaml", "defaults: {quantize: {min_sqnr_db: 1}}")
    copy.write("a.baseline.yaml", "")
    npu_sh(copy, "run", "kl630", "3/3")
    status, output = command(capsys, "gate", *copy.root.glob("npu-results/*.json"))
    assert status == 1
    differing = [line.split(" is ")[0] for line in output.split("other inputs: ")[1:]]
    assert sorted(differing) == [
        "baseline of a",
        "calibration data (default) of a",
        "calibration data (default) of b",
        "thresholds",
    ]


def test_a_run_of_one_file_among_several_is_narrowed(sharded, tmp_path, capsys):
    saved = tmp_path / "one.json"
    sharded.call("pytest", "--co", "a.npu.yaml", "--npu-target=630", f"--npu-json={saved}")
    status, output = command(capsys, "gate", saved)
    assert (status, "narrowed by a.npu.yaml" in output) == (1, True)
    assert "missing: 3 of 3 tests" in output


@pytest.mark.parametrize("source", ["", "pytest-npu", "pytest-npu[tflite]==0.1"])
def test_nothing_is_installed_by_name(project, source):
    status, output = npu_sh(project, "install", NPU_INSTALL=source)
    assert (status, "set NPU_INSTALL to a clone" in output) == (2, True)
    assert not (project.root / ".npu_venv").exists()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_the_workflows_pass_actionlint():
    files = [*ROOT.glob("ci/github/*.yml"), *ROOT.glob(".github/workflows/*.yml")]
    assert len(files) >= 3
    done = subprocess.run(["actionlint", *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
