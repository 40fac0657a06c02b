"""The launchers, on a stand-in driver and a stand-in container engine."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_npu.config.targets import Catalogue
from pytest_npu.errors import UsageError
from pytest_npu.process.logs import MAX_LOG_BYTES
from tests.process.watching import all_end, soon, stopped_in_its_hang
from tests.project import STAND_INS
from tests.stand_ins.scripted_toolchain import Scripted

SECRET = "s3cr3t-0f-0urs"
ACTS = ("none", "segfault", "printed-failure", "flood", "leak", "exit-0")
CONTAINER = {"image": "vendor/tools:1", "engine": str(STAND_INS / "container_engine")}
ARGUMENTS = ("--npu-target=630", "--npu-toolchain=scripted")


def set_up(project, acts):
    state = project.root / "engine"
    project.write("engine/digest", "sha256:abc")
    project.use_stand_ins().env |= {"ENGINE_STATE": str(state), "KEY": SECRET}
    settings = CONTAINER | {"python": sys.executable, "env": {"LICENCE_KEY": "${KEY}"}}
    project.write("npu.yaml", json.dumps({"toolchains": {"scripted": settings | {"memory": "2g"}}}))
    for act in acts:
        options = {"scripted": {"act": act, "pids": str(project.root / "pids")}}
        project.add_case(f"options: {json.dumps(options)}", name=act)


@pytest.fixture(scope="module")
def run(shared_project):
    set_up(shared_project, ACTS)
    return shared_project.pytest(*ARGUMENTS, "--junitxml=junit.xml")


def test_each_job_has_a_closed_container_of_its_own(run, shared_project):
    calls = map(json.loads, (shared_project.root / "engine/calls").read_text().splitlines())
    started = [" ".join(call) for call in calls if call[0] == "run"]
    assert len({call.split("--name ")[1].split()[0] for call in started}) == len(ACTS) + 1
    assert all("--network none --memory 2g" in call for call in started)
    assert all("--shm-size 2g" in call for call in started)
    result = run.result("convert", case="none")
    assert (result["outcome"], result["toolchain_version"]) == ("passed", "2.0")
    assert result["toolchain_fingerprint"]["image"] == "sha256:abc"


def test_a_timeout_ends_the_tree_and_removes_the_container(project):
    set_up(project, ["hang"])
    pids = project.root / "pids"
    run = stopped_in_its_hang(
        lambda seconds: project.pytest(*ARGUMENTS, f"--npu-timeout={2 * seconds}"),
        lambda _: pids.exists() and pids.read_text(),
    )
    assert run.codes("convert") == {"timeout"}
    assert all_end(pids)
    assert not list(project.root.glob("engine/*.running"))


def test_a_crash_gives_the_signal_and_the_telling_line(run):
    log = run.result("convert", case="segfault")["log"]
    assert "SIGSEGV" in run.messages("convert", case="segfault")
    assert log["telling"].startswith("E1234: out of on-chip memory")
    assert log["meaning"] == "a layer does not fit"
    assert "bye" in log["tail"]
    assert all(text in run.output for text in (log["meaning"], log["path"], log["replay"]))


@pytest.mark.parametrize(
    ("act", "words"), [("printed-failure", "returned, but printed"), ("exit-0", "before it had")]
)
def test_an_exit_with_0_is_not_success(run, act, words):
    assert run.codes("convert", case=act) == {"toolchain-error"}
    assert words in run.messages("convert", case=act)


def test_a_flood_is_trimmed(run):
    log = run.result("convert", case="flood")["log"]
    assert Path(log["path"]).stat().st_size < MAX_LOG_BYTES
    assert "RuntimeError: after the flood" in log["tail"]


def test_secrets_are_written_nowhere(run, shared_project):
    assert "bad key ${LICENCE_KEY}" in run.messages("convert", case="leak")
    assert SECRET not in run.output
    files = [path for path in shared_project.root.rglob("*") if path.is_file()]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]


def test_ctrl_c_leaves_no_process_or_container(project):
    set_up(project, ["hang"])
    command = [sys.executable, "-m", "pytest", *ARGUMENTS, "--npu-json=results.json"]
    with subprocess.Popen(
        command,
        cwd=project.root,
        env=project.environment(),
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as pytest_process:
        pids = project.root / "pids"
        assert soon(lambda: pids.exists() and pids.read_text())
        pytest_process.send_signal(signal.SIGINT)
    assert pytest_process.returncode == pytest.ExitCode.INTERRUPTED
    assert all_end(pids)
    assert not list(project.root.glob("engine/*.running"))
    assert not json.loads((project.root / "results.json").read_text())["run"]["complete"]


def fingerprint(root, **settings):
    return Scripted("scripted", settings, root).fingerprint(Catalogue().match(630)[0])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"python": "bin/python"},
        {"command": ["bin/wrapper"]},
        {"command": ["env", "A=1", sys.executable]},
        {"command": ["env", "A=1"], "python": sys.executable},
    ],
)
def test_ways_to_launch(project, settings):
    project.write("bin/wrapper", '#!/bin/sh\nexec "$@"\n').chmod(0o755)
    (project.root / "bin/python").symlink_to(sys.executable)
    assert fingerprint(project.root, **settings)["version"] == "2.0"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"python": "no/python"}, "no/python: No such file"),
        ({"command": ["false"]}, "exited with status 1"),
        (CONTAINER, "pull vendor/tools:1"),
        (CONTAINER | {"engine": "no-such-engine"}, "no-such-engine is not installed"),
    ],
)
def test_a_missing_toolchain_says_how_to_get_it(tmp_path, monkeypatch, settings, cause):
    monkeypatch.setenv("ENGINE_STATE", str(tmp_path))
    with pytest.raises(UsageError, match="stand-in shop") as raised:
        fingerprint(tmp_path, **settings)
    assert cause in str(raised.value)


@pytest.fixture
def engine(project, monkeypatch):
    """The state folder of the stand-in engine."""
    project.write("engine/digest", "sha256:abc")
    monkeypatch.setenv("ENGINE_STATE", str(project.root / "engine"))
    return project.root / "engine"


def test_the_version_is_read_where_the_daemon_shares_only_the_project(project, engine):
    (engine / "shared").write_text(str(project.root))
    assert fingerprint(project.root, **CONTAINER, python=sys.executable)["version"] == "2.0"
    assert [path.name for path in project.root.glob(".npu_cache/*")] == [".gitignore"]


def test_a_folder_that_the_daemon_cannot_see_is_explained(project, engine):
    (engine / "shared").write_text("/builds")
    with pytest.raises(UsageError, match=r"container cannot read .* daemon"):
        fingerprint(project.root, **CONTAINER, python=sys.executable)


@pytest.mark.parametrize("mounts", [[], ["sdk"]])
def test_volumes_are_readable_under_selinux(project, engine, mounts):
    (engine / "selinux").touch()
    settings = CONTAINER | {"python": sys.executable, "mounts": mounts}
    assert fingerprint(project.root, **settings)["version"] == "2.0"
    started = json.loads((engine / "calls").read_text().splitlines()[-1])
    assert ("label=disable" in started) == bool(mounts), "confinement stays on where it can"
    if mounts:
        assert f"{project.root}/sdk:{project.root}/sdk:ro" in started, "and is not relabelled"
