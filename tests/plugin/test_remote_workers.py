"""xdist's socket workers on loopback, each in its own folder. Only they have the toolchain."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from tests.project import Project

SERVE_ONCE = """\
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("main_thread_only")
listener = socketserver.bind_and_listen(("127.0.0.1", 0), socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener)
"""


def checkout(folder):
    project = Project(folder)
    project.add_case("toolchain: faulty", "good")
    project.add_case(
        "toolchain: faulty\noptions: {faulty: {fault: segfault, stage: compile}}", "bad"
    )
    return project


@contextmanager
def socket_worker(project):
    with subprocess.Popen(
        [sys.executable, "-c", SERVE_ONCE],
        cwd=project.root,
        env=project.use_stand_ins().environment(),
        stdout=subprocess.PIPE,
    ) as server:
        try:
            yield f"--tx=socket=127.0.0.1:{int(server.stdout.readline())}//chdir={project.root}"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    return [checkout(tmp_path_factory.mktemp(name)) for name in ("controller", "one", "two")]


@pytest.fixture(scope="module")
def run(machines):
    controller, *workers = machines
    with ExitStack() as stack:
        return controller.pytest(
            *(stack.enter_context(socket_worker(worker)) for worker in workers),
            "--dist=loadfile",
            "--npu-target=630",
            "--npu-explain=0",
            "--npu-update-baselines",
            "--alluredir=allure",
            "--npu-html=report.html",
            "--npu-markdown=summary.md",
        )


def test_results_and_log_tails_reach_the_controller(run, machines):
    assert run.status == 1, run.output
    assert (run.record["run"]["complete"], run.record["run"]["errors"]) == (True, []), run.output
    assert set(run.outcomes(case="good").values()) == {"passed"}
    assert "last words" in "".join(run.result("compile", case="bad")["log"]["tail"])
    assert "last words" in (machines[0].root / "report.html").read_text()
    assert "crash" in (machines[0].root / "summary.md").read_text()
    assert "npu toolchain: faulty 1.0" in run.output


def test_each_worker_used_and_tidied_its_own_cache(run, machines):
    assert [(each.root / ".npu_cache/entries").exists() for each in machines] == [False, True, True]
    kept = [folder for each in machines for folder in each.root.glob(".npu_cache/runs/*")]
    assert len(kept) == 1  # for the crash's replay


def test_attachments_reach_the_controller(run, machines):
    folder = machines[0].root / "allure"
    results = [json.loads(path.read_text()) for path in folder.glob("*-result.json")]
    assert len(results) == 6
    assert all(result["attachments"] for result in results)
    attached = [(folder / a["source"]).read_bytes() for r in results for a in r["attachments"]]
    assert any(b"last words" in content for content in attached)


def test_baselines_are_written_on_the_controller_alone(run, machines):
    written = [(each.root / "good.baseline.yaml").exists() for each in machines]
    assert written == [True, False, False]
    assert run.record["run"]["updated_baselines"]
