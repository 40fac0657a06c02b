"""The commands of the pipelines in ci/, on a project with two cells and three shards."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests import tiny_model
from tests.project import STAND_INS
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
    assert "did not look for removed tests" in summary.read_text()
    assert (copy.root / "npu-report/index.html").exists()
    assert len(list(copy.root.glob("npu-report/allure-results/*-result.json"))) == 6

    assert npu_sh(copy, "keep-base")[0] == 0
    status, output = npu_sh(copy, "gate", NPU_JOBS_RESULT="cancelled")
    assert (status, "nothing moved" in output) == (1, True)
    assert "failed" in (copy.root / "npu-report/summary.md").read_text()
    assert "There is no base" not in output


def test_the_cache_is_pruned_to_the_size_for_ci(copy):
    stored = list(copy.root.glob(".npu_cache/entries/*/*"))
    assert stored
    assert npu_sh(copy, "prune-cache")[0] == 0
    assert all(entry.exists() for entry in stored)
    status, output = npu_sh(copy, "prune-cache", NPU_CACHE_GB="0")
    assert (status, "0 entries" in output) == (0, True), output


@pytest.mark.parametrize(("images", "pulls"), [("", 0), ("a/b:1", 1), ("a/b:1, c:2", 2)])
def test_the_listed_images_are_pulled(project, images, pulls):
    calls = project.write("calls", "")
    engine = {"NPU_ENGINE": str(STAND_INS / "container_engine"), "ENGINE_STATE": str(project.root)}
    assert npu_sh(project, "pull", NPU_IMAGES=images, **engine) == (0, "")
    wanted = ['["pull", "--quiet", "a/b:1"]', '["pull", "--quiet", "c:2"]']
    assert calls.read_text().splitlines() == wanted[:pulls]


def pipeline(name):
    return yaml.safe_load((ROOT / "ci" / name).read_bytes())


@pytest.mark.parametrize("name", ["npu-merge.yml", "npu-nightly.yml"])
def test_github_jobs_fetch_all_inputs_and_save_only_a_pruned_cache(name):
    matrix, gate = (job["steps"] for job in pipeline(f"github/{name}")["jobs"].values())
    for checkout in (matrix[0], gate[0]):  # actions/checkout has both off by default
        assert checkout["with"]["submodules"] and checkout["with"]["lfs"]
    steps = {
        step.get("run", step.get("uses")).split(' "')[0].split("@")[0]: step for step in matrix
    }
    order = ["ci/npu.sh pull", "ci/npu.sh run", "ci/npu.sh prune-cache", "actions/cache/save"]
    assert [step for step in steps if step in order] == order
    assert "steps.prune.outcome == 'success'" in steps["actions/cache/save"]["if"]
    if name == "npu-merge.yml":
        assert "github.event_name == 'push'" in steps["ci/npu.sh prune-cache"]["if"]


def test_gitlab_runs_a_merge_requests_jobs_in_one_pipeline_and_can_start_containers():
    template, docker = pipeline("gitlab/npu.yml"), pipeline("gitlab/npu-docker.yml")[".npu-job"]
    merge_request, duplicate, others = template["workflow"]["rules"]
    assert merge_request == {"if": '$CI_PIPELINE_SOURCE == "merge_request_event"'}
    assert "$CI_OPEN_MERGE_REQUESTS" in duplicate["if"] and duplicate["when"] == "never"
    assert others == {"when": "always"}, "tags and schedules keep their pipelines"
    assert template[".npu"]["variables"]["GIT_SUBMODULE_STRATEGY"] == "recursive"
    assert docker["before_script"][1:] == [*template[".npu"]["before_script"], "ci/npu.sh pull"]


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
