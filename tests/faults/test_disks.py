"""A disk that is full, and a folder that is read-only."""

import os
import resource
import shutil
import subprocess
import sys

import psutil
import pytest

from pytest_npu.pipeline.cache import default_cache_folder
from pytest_npu.pipeline.job_runner import CHILD_MODULE
from tests.faults.sabotage import figures
from tests.project import Project

EXPECTING = "xfail: [{stage: convert, finding: toolchain-error, reason: a vendor's bug}]"


def test_wherever_the_disk_fills_nothing_wrong_is_reported_or_kept(tmp_path):
    """A limit on the size of files stands in for it, here and in the server of children."""

    def convert(project):
        project.add_case()
        return project.run_cells("630", stages=["convert"])

    truth = figures(convert(Project(tmp_path / "whole")))
    stored = next(tmp_path.rglob("outputs.tensors")).stat().st_size
    limited = [0, *(p.pid for p in psutil.Process().children() if CHILD_MODULE in p.cmdline())]
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (0, 2000, stored - 10):
        project = Project(tmp_path / str(room))
        project.add_case(EXPECTING)
        try:
            for pid in limited:
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (room, before[1]))
            run = project.run_cells("630", stages=["convert"])
        finally:
            for pid in limited:
                resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
        assert run.outcomes() == {"convert": "failed"}
        assert "cache-unwritable" in run.codes("convert")
        assert "--npu-cache-dir" in run.output
        assert figures(convert(project)) == truth


def test_a_read_only_project_runs_with_a_cache_elsewhere(tmp_path):
    # Root writes anywhere, unless it gives that power up.
    powerless = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    prefix = powerless if os.getuid() == 0 else []
    if prefix and not (shutil.which("setpriv") and subprocess.call([*prefix, "true"]) == 0):
        pytest.skip("as root, needs setpriv")
    project = Project(tmp_path / "project")
    project.add_case()
    project.root.chmod(0o555)
    done = subprocess.run(
        [*prefix, sys.executable, "-m", "pytest", "--npu-target=630", "-m", "convert"],
        cwd=project.root,
        env=project.environment() | {"XDG_CACHE_HOME": str(tmp_path / "user")},
        capture_output=True,
        text=True,
    )
    project.root.chmod(0o755)
    assert "1 passed" in done.stdout, done.stdout
    assert f"npu cache: {tmp_path}/user/pytest-npu, since " in done.stdout
    assert any(tmp_path.glob("user/pytest-npu/entries/*"))


def test_with_no_home_either_the_cache_is_a_private_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = default_cache_folder(tmp_path / "project")
    assert (folder.parent, folder.stat().st_mode & 0o777) == (tmp_path, 0o700)
