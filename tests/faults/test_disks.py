"""A disk that is full, and a folder that is read-only."""

import os
import resource
import shutil
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from pytest_npu.pipeline.location import default_cache_folder
from pytest_npu.pipeline.steps import JOBS_MODULE
from pytest_npu.process import Children
from tests import project as projects
from tests.faults.sabotage import PASSED, figures
from tests.project import Project

EXPECTING = "xfail: [{stage: convert, finding: toolchain-error, reason: a vendor's bug}]"


def test_wherever_the_disk_fills_nothing_wrong_is_reported_or_kept(tmp_path, monkeypatch):
    """A limit on the size of files stands in for it, in this process and its children."""
    whole = Project(tmp_path / "whole")
    whole.add_case()
    truth, before = figures(whole.run_cells("630")), resource.getrlimit(resource.RLIMIT_FSIZE)
    stored = next(whole.root.rglob("outputs.npys")).stat().st_size
    with closing(Children(JOBS_MODULE)) as children:
        monkeypatch.setattr(projects, "warm_children", lambda: children)
        others = set(psutil.Process().children())
        children.run(["--help"], folder=tmp_path, log=tmp_path / "log", timeout=60)
        (server,) = set(psutil.Process().children()) - others
        for room in (0, 2000, stored - 10):
            project = Project(tmp_path / str(room))
            project.add_case(EXPECTING)
            try:
                for pid in (0, server.pid):
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, (room, before[1]))
                run = project.run_cells("630")
            finally:
                for pid in (0, server.pid):
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
            assert run.result("convert")["outcome"] == "failed"
            assert "cache-unwritable" in run.codes("convert")
            assert "--npu-cache-dir" in run.output
            project.add_case()
            assert figures(project.run_cells("630")) == truth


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
        [*prefix, sys.executable, "-m", "pytest", "--npu-target=630"],
        cwd=project.root,
        env=project.environment() | {"XDG_CACHE_HOME": str(tmp_path / "user")},
        capture_output=True,
        text=True,
    )
    project.root.chmod(0o755)
    assert f"{len(PASSED)} passed" in done.stdout, done.stdout
    assert f"npu cache: {tmp_path}/user/pytest-npu, since " in done.stdout
    assert any(tmp_path.glob("user/pytest-npu/entries/*"))


def test_with_no_home_either_the_cache_is_a_private_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = default_cache_folder(tmp_path / "project")
    assert (folder.parent, folder.stat().st_mode & 0o777) == (tmp_path, 0o700)
