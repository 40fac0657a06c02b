"""Whatever dies, the run is not green, nothing stays behind, and the next run is whole."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_npu.pipeline.eviction import evict
from pytest_npu.process.logs import MAX_LOG_BYTES
from tests.faults.sabotage import PASSED, sabotage
from tests.process.watching import all_end, soon


def assert_recovers(project):
    assert project.run_cells("630", stages=["convert"]).outcomes() == {"convert": "passed"}
    assert evict(project.root / ".npu_cache", 10**9), "something still holds the cache"


@pytest.mark.parametrize("victim", ["os.getpid()", "os.getppid()"], ids=["child", "its-server"])
def test_a_killed_child_fails_one_test(project, victim):
    sabotage(project, f"hang(); os.kill({victim}, signal.SIGKILL); time.sleep(600)")
    run = project.run_cells("630")
    assert run.outcomes() == PASSED | {"convert": "failed"}
    assert "SIGKILL" in run.messages("convert")
    child, _, helper = (project.root / "pids").read_text().split()
    assert all_end(project.write("pids", f"{child} {helper}"))
    assert_recovers(project)


def test_a_killed_worker_fails_its_test_and_the_rest_still_run(project):
    sabotage(project, "hang(); psutil.Process().parent().parent().kill(); time.sleep(600)")
    run = project.pytest("--npu-target=630", "-n1", "-m", "convert or quantize")
    assert run.status == pytest.ExitCode.TESTS_FAILED
    assert run.outcomes() == {"convert": "failed", "quantize": "passed"}
    assert run.codes("convert") == {"crash"}
    assert all_end(project.root / "pids")
    assert_recovers(project)


def test_ctrl_c_under_xdist(project):
    sabotage(project, "hang(); time.sleep(600)")
    command = [sys.executable, "-m", "pytest", "--npu-target=630", "-n1", "--npu-json=results.json"]
    with subprocess.Popen(
        [*command, "--npu-markdown=summary.md"],
        cwd=project.root,
        env=project.environment(),
        stdout=subprocess.DEVNULL,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as controller:
        started = soon((project.root / "pids").exists)
        os.killpg(controller.pid, signal.SIGINT)  # as a terminal does
    assert started
    assert controller.returncode == pytest.ExitCode.INTERRUPTED
    assert all_end(project.root / "pids")
    assert not json.loads((project.root / "results.json").read_text())["run"]["complete"]
    assert "incomplete" in (project.root / "summary.md").read_text().lower()
    assert_recovers(project)


def test_a_flood_of_short_lines_is_cut_and_its_end_is_kept(project):
    flood = "[os.write(1, b'%d\\n' % n * 2**18) for n in range(10, 90)]"
    sabotage(project, f"{flood}; print('fatal: drowned'); os.abort()")
    log = project.run_cells("630", stages=["convert"]).result("convert")["log"]
    assert Path(log["path"]).stat().st_size <= MAX_LOG_BYTES
    assert log["telling"] == "fatal: drowned"
