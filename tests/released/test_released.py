"""What each release stored, and what was written against it, must keep working unchanged."""

import json
import shutil
from pathlib import Path

import pytest

from pytest_npu.cli import main
from tests.project import Project
from tests.toolchains.test_conformance import install_example

RELEASES = [path.parent for path in Path(__file__).parent.glob("*/options.json")]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name, scope="module")
def release(request):
    return request.param


@pytest.fixture(scope="module")
def rerun(release, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("released"))
    shutil.copytree(release / "project", project.root, dirs_exist_ok=True)
    return project, project.pytest()


def test_there_is_a_release():
    assert RELEASES


def test_its_project_passes_against_its_baseline(rerun):
    _, run = rerun
    assert run.status == 0, run.output
    passed = [result for result in run.results if result["outcome"] == "passed"]
    assert passed and all(result["baseline"] for result in passed)
    for result in passed:
        since = result["since_baseline"]
        assert since["regressed"] == since["improved"] == []


def test_its_project_gives_the_same_verdicts_figures_and_fields(release, rerun):
    stored = json.loads((release / "results/whole.json").read_text())
    _, run = rerun
    assert stored["run"].keys() <= run.record["run"].keys()
    assert [result["id"] for result in run.results] == [r["id"] for r in stored["results"]]
    for then, now in zip(stored["results"], run.results, strict=True):
        assert then.keys() <= now.keys()
        assert now["outcome"] == then["outcome"], now["id"]
        for name, value in then["metrics"].items():
            if "sqnr" not in name or value < 100:  # above that, it is the CPU's rounding
                assert now["metrics"][name] == pytest.approx(value, rel=1e-3, abs=1e-5), name


def test_its_results_are_read_by_every_command(release, rerun):
    project, _ = rerun
    whole, *shards = (release / f"results/{n}.json" for n in ("whole", "shard1", "shard2"))
    for command in (
        ("gate", whole),
        ("gate", *shards),
        ("gate", *shards, "--against", whole),
        ("gate", "results.json", "--against", whole),
        ("report", whole, "--html=report.html", "--markdown=report.md"),
        ("diff", whole, whole),
    ):
        run = project.cli(*command)
        assert run.status == 0, f"{command}: {run.output}"
    assert "kl720" in (project.root / "report.html").read_text()
    assert project.cli("gate", shards[0]).status == 1


def test_each_command_still_takes_each_option(release, project, capsys):
    options = json.loads((release / "options.json").read_text())
    shown = project.call("pytest", "--help").output
    assert [name for name in options.pop("pytest") if name not in shown] == []
    for command, names in options.items():
        with pytest.raises(SystemExit):
            main([command, "--help"])
        shown = capsys.readouterr().out
        assert [name for name in names if name not in shown] == [], command


def test_its_example_toolchain_conforms_as_a_separate_package(release, project):
    install_example(project, release / "toolchain")
    run = project.call("pytest", "test_toy.py", "-q")
    assert run.status == 0, run.output


def _keys(schema):
    for name, definition in {"": schema, **schema["$defs"]}.items():
        yield from ((name, key) for key in definition.get("properties", ()))


def test_its_case_keys_are_still_known(release, project):
    stored = json.loads((release / "case.schema.json").read_text())
    assert set(_keys(stored)) <= set(_keys(json.loads(project.cli("schema").output)))
