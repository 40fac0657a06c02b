"""What a run prints and writes, serially and under xdist."""

import json
import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest

VARIANTS = """\
variants:
  int8: {}
  int16:
    quantization: {activation_bits: 16}
    calibration: test.npz#x  # so that nothing saturates, which no width would mend
"""
TARGETS = "--npu-target=630,TDA4VM"


def git(project, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.check_output(command, cwd=project.root, text=True).strip()


@pytest.fixture(scope="module")
def runs(shared_project):
    project = shared_project.use_stand_ins()
    project.add_case("toolchain: faulty\n" + VARIANTS)
    project.add_case("toolchain: faulty\nthresholds: {quantize: {min_sqnr_db: 60}}", name="tight")
    git(project, "init")
    git(project, "commit", "--allow-empty", "--message=first")
    found = {}
    for name, workers in (("serial", "0"), ("parallel", "2")):
        project.env["FAULTY_BUILDS"] = str(project.root / f"{name}.builds")
        found[name] = project.pytest(
            TARGETS,
            f"-n{workers}",
            "--npu-explain=0",  # or a trial in 16 bits would count as a build
            f"--npu-cache-dir={name}.cache",
            f"--junitxml={name}.xml",
            f"--alluredir={name}.allure",
        )
    return found


@pytest.fixture(params=["serial", "parallel"])
def mode(request):
    return request.param


def test_there_is_a_test_for_each_cell_and_stage(runs, mode):
    record = runs[mode].record
    ids = [result["id"] for result in record["results"]]
    assert ids == record["run"]["planned"]
    assert len(ids) == 3 * 2 * 3
    assert "net.npu.yaml::tda4vm-faulty-int16::quantize" in ids
    assert (record["format"], record["run"]["complete"]) == (1, True)


def test_results_are_the_same_serially_and_in_parallel(runs):
    serial, parallel = (
        [
            {k: v for k, v in result.items() if k not in ("artifact", "duration")}
            for result in run.results
        ]
        for run in runs.values()
    )
    assert serial == parallel


def test_it_records_when_it_started_and_how_long_each_test_took(runs, mode):
    started = datetime.fromisoformat(runs[mode].record["run"]["started"])
    assert timedelta(0) < datetime.now(UTC) - started < timedelta(days=1)
    assert runs[mode].result("convert", case="net", target="kl630", variant="int8")["duration"] > 0
    assert all(result["duration"] >= 0 for result in runs[mode].results)


def test_it_records_the_commit(runs, mode, shared_project):
    assert runs[mode].record["run"]["commit"] == git(shared_project, "rev-parse", "HEAD")


def test_nothing_is_built_twice(runs, mode, shared_project):
    builds = Counter((shared_project.root / f"{mode}.builds").read_text().splitlines())
    converted = [builds.pop(f"convert {target}", 0) for target in ("kl630", "tda4vm")]
    assert sum(converted) == 1
    # `tight` differs from `int8` in its limits alone.
    assert builds == {f"{s} {t}": 2 for s in ("quantize", "compile") for t in ("kl630", "tda4vm")}


def test_sixteen_bits_are_finer(runs):
    narrow, wide = (
        runs["serial"].result("quantize", case="net", target="tda4vm", variant=variant)
        for variant in ("int8", "int16")
    )
    assert wide["metrics"]["sqnr_db"] > narrow["metrics"]["sqnr_db"] + 20
    assert (narrow["options"]["activation_bits"], wide["options"]["activation_bits"]) == (8, 16)


def test_header_and_matrix(runs, mode):
    run = runs[mode]
    head, _, closing = run.output.partition("= npu =")
    assert "npu targets: kl630, tda4vm" in head
    assert "npu toolchain: faulty (a stand-in)" in head
    assert "npu toolchain: faulty 1.0 (a stand-in)" in closing
    sqnr = run.result("quantize", case="tight", target="kl630")["metrics"]["sqnr_db"]
    row = next(line for line in closing.splitlines() if line.startswith("tight"))
    assert f"FAIL quantize 1.000 {sqnr:.1f}dB exact" in row


def test_junit_has_flat_properties(runs, mode, shared_project):
    cases = ElementTree.parse(shared_project.root / f"{mode}.xml").findall(".//testcase")
    assert len(cases) == 18
    failed = [case for case in cases if case.find("failure") is not None]
    assert len(failed) == 2
    for case in failed:
        values = {entry.get("name"): entry.get("value") for entry in case.iter("property")}
        result = runs[mode].result("quantize", case="tight", target=values["npu.target"])
        assert float(values["npu.sqnr_db"]) == result["metrics"]["sqnr_db"]
        assert "limit-missed" in values["npu.findings"]


def test_each_allure_result_has_a_history_of_its_own(runs, shared_project):
    histories = []
    for mode in runs:
        folder = shared_project.root / f"{mode}.allure"
        results = [json.loads(path.read_text()) for path in folder.glob("*-result.json")]
        histories.append({result["historyId"] for result in results})
        assert Counter(result["status"] for result in results) == {"passed": 16, "failed": 2}
        for result in results:
            assert {"case", "target", "stage"} <= {entry["name"] for entry in result["parameters"]}
            assert result["status"] in {step["status"] for step in result["steps"]}
            assert all((folder / each["source"]).is_file() for each in result["attachments"])
            assert result["attachments"]
    assert len(histories[0]) == 18
    assert histories[0] == histories[1]


def test_a_rerun_is_judged_again_but_not_measured(runs, shared_project):
    shared_project.env["FAULTY_BUILDS"] = str(builds := shared_project.root / "again.builds")
    shared_project.add_case("toolchain: faulty\nthresholds: {quantize: {min_sqnr_db: 6}}", "tight")
    again = shared_project.pytest(TARGETS, "--npu-cache-dir=serial.cache", "--lf")
    assert again.status == 0
    assert [(r["case"], r["stage"], r["cached"]) for r in again.results] == [
        ("tight", "quantize", True)
    ] * 2
    assert not builds.exists()
