import json

import pytest

from pytest_npu.digests import file_digest
from tests.regression.records import command, end_as, run_record, save


@pytest.fixture
def gate(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def gate(records, *options):
        return command(capsys, "gate", *(path.name for path in save(tmp_path, *records)), *options)

    return gate


def halves():
    return [run_record("1/2"), run_record("2/2")]


def by_target():
    return [run_record(targets=[target]) for target in ("kl630", "kl720")]


WHOLE = {
    "one run": lambda: [run_record()],
    "shards": halves,
    "an empty shard": lambda: [run_record(f"{i}/5") for i in range(1, 6)],
    "targets": by_target,
    "shards of targets": lambda: [
        run_record(shard, [target]) for target in ("kl630", "kl720") for shard in ("1/2", "2/2")
    ],
}


@pytest.mark.parametrize("split", WHOLE)
def test_a_whole_run_passes_however_it_was_split(gate, split):
    status, output = gate(WHOLE[split](), "--require-target=630,KL720")
    assert (status, output.splitlines()[0]) == (0, "tests: 12 planned, 12 passed")


@pytest.mark.parametrize("split", [name for name in WHOLE if name != "one run"])
def test_no_file_can_be_lost_or_given_twice(gate, split):
    records = WHOLE[split]()
    for index, record in enumerate(records):
        status, output = gate(records[:index] + records[index + 1 :], "--require-target=630,720")
        assert status == 1
        assert "is missing" in output or "has no result" in output
        status, output = gate([*records, record])
        assert (status, "duplicated" in output) == (1, True)


def deselect(record):
    record["run"]["deselected"] = [record["results"].pop()["id"]]


def block(record, cause_outcome, cause_code):
    end_as(record["results"][1], cause_outcome, cause_code)
    end_as(record["results"][2], "blocked", "crash", blocked_by="quantize")


def miss_a_limit(record):
    check = {"limit": "min", "value": 1, "bound": 2, "origin": "a:1", "passed": False}
    record["results"][0]["checks"] = [check]


FAULTS = [
    (lambda r: end_as(r["results"][1], "failed", "crash"), "quantize: [crash] the cause"),
    (lambda r: end_as(r["results"][1], "skipped", reason="a mark"), "quantize: a mark"),
    (lambda r: end_as(r["results"][1], "passed", "crash"), "checks and findings disagree"),
    (lambda r: end_as(r["results"][1], "passed", evidence=None), "checks and findings disagree"),
    (lambda r: end_as(r["results"][1], "xfailed"), "checks and findings disagree"),
    (miss_a_limit, "checks and findings disagree"),
    (lambda r: block(r, "passed", None), "blocked, but not by an expected failure"),
    (lambda r: block(r, "xfailed", "limit-missed"), "blocked, but not by an expected failure"),
    (lambda r: r["results"].pop(), "missing: 1 of 12 tests, in b.npu.yaml::kl720"),
    (lambda r: r["results"].append(r["results"][0]), "duplicated: 1 of 12"),
    (lambda r: r["results"][0].update(target="kl520"), "did not plan"),
    (deselect, "deselected: 1 of 12"),
    (lambda r: r["run"].update(complete=False), "part2.json: is incomplete"),
    (lambda r: r["run"].update(exit_status=1), "pytest exited with 1"),
    (lambda r: r["run"].update(errors=["c.npu.yaml:3: bad"]), "part2.json: c.npu.yaml:3: bad"),
    (lambda r: r["run"].update(updated_baselines=True), "--npu-update-baselines"),
    (lambda r: r["run"].update(narrowed_by=["--lf"]), "narrowed by --lf"),
    (lambda r: r["run"].update(shard="3/2"), "there is no shard 3/2"),
    (lambda r: r["run"].update(shard="2/3"), "shard 2/2 is missing"),
    (lambda r: r["run"].update(inputs={}), "does not say what its inputs were"),
    (
        lambda r: r["run"]["inputs"].update({"model of a": "2"}),
        "model of a is 1 in part1.json; 2 in part2.json",
    ),
    (lambda r: r["run"]["inputs"].pop("case a"), "case a is 1 in part1.json; absent in"),
    (lambda r: r.update(run_record("2/2", ["kl630", "kl730"])), "other files have other cells"),
    (lambda r: r.update(run_record("2/2", toolchain="kneron")), "other files have other cells"),
]


@pytest.mark.parametrize(("spoil", "said"), FAULTS, ids=[said for _, said in FAULTS])
def test_a_fault_in_one_shard_fails_the_gate_and_its_reports(gate, tmp_path, capsys, spoil, said):
    records = halves()
    spoil(records[1])
    status, output = gate(records, "--json=merged.json", "--markdown=summary.md")
    assert status == 1
    assert said in output
    assert "❌" in (tmp_path / "summary.md").read_text().splitlines()[0]
    assert command(capsys, "gate", "merged.json")[0] == 1


def test_an_expected_failure_excuses_what_it_blocks(gate):
    record = run_record()
    block(record, "xfailed", "crash")
    assert gate([record])[0] == 0


def test_a_run_of_nothing_fails(gate):
    status, output = gate([run_record(cases=[])])
    assert (status, "no test to judge" in output) == (1, True)


def test_no_files_is_bad_usage(gate):
    assert gate([], "out/*.json") == (2, "pytest-npu: out/*.json: no file matches\n")
    with pytest.raises(SystemExit, match="2"):
        gate([])


def test_a_glob_requires_every_target_that_it_matches(gate):
    status, output = gate(by_target(), "--require-target=kl7*")
    assert (status, "kl730 has no result" in output) == (1, True)
    assert gate(by_target(), "--require-target=kl631")[0] == 2


def test_a_required_toolchain_must_have_built_for_each_of_its_targets(gate):
    kl630, kl720 = (run_record(None, [t], toolchain="kneron") for t in ("kl630", "kl720"))
    ti, required = run_record(None, ["tda4vm"]), "--require-toolchain=kneron"
    assert gate([kl630, kl720, ti], required)[0] == 0
    assert "kneron built nothing\n" in gate([ti], required)[1]
    assert "built nothing for kl720" in gate([kl630, by_target()[1]], required)[1]
    for result in kl720["results"]:
        if result["stage"] != "convert":
            end_as(result, "xfailed", "crash", evidence=None)
    assert gate([kl630, kl720])[0] == 0
    assert gate([kl630, kl720], required)[0] == 1
    assert "did you mean 'kneron'" in gate([kl630], "--require-toolchain=kneronn")[1]


def test_required_cases_must_have_run_as_they_now_are(gate, project):
    record = run_record(cases=["a"])
    assert gate([record], "--require-cases=cases")[0] == 2
    record["run"]["inputs"]["case a"] = file_digest(project.write("cases/a.npu.yaml", "old"))
    assert gate([record], "--require-cases=cases")[0] == 0
    project.write("cases/a.npu.yaml", "new")
    project.write("cases/deep/c.npu.yaml", "")
    status, output = gate([record], "--require-cases=cases")
    assert status == 1
    assert "cases/a.npu.yaml is not the case that ran" in output
    assert "cases/deep/c.npu.yaml is missing" in output


def test_a_cell_lost_since_the_base_fails_unless_it_is_meant(gate, tmp_path):
    against = [f"--against={path}" for path in save(tmp_path, *halves(), name="base")]
    status, output = gate([run_record(cases=["a"])], *against)
    assert (status, "lost since the base: b.npu.yaml::kl720-builtin" in output) == (1, True)
    assert gate([run_record(cases=["a"])], *against, "--allow-lost=b.*::kl630-*")[0] == 1
    assert gate([run_record(cases=["a"])], *against, "--allow-lost=b.*")[0] == 0
    assert "nothing moved" in gate(by_target(), *against)[1]
    (empty,) = save(tmp_path, run_record(cases=[]), name="empty")
    assert gate(halves(), f"--against={empty}")[0] == 2


def test_what_moved_since_the_base_is_told(gate, tmp_path):
    base, branch = run_record(), run_record(cases=["a", "b", "c"])
    check = {"limit": "max_drop", "subject": "top1", "value": 0, "origin": "a:1", "passed": True}
    base["results"][1]["checks"] = [check | {"bound": 0.01}]
    branch["results"][1]["checks"] = [check | {"bound": 0.05}]
    branch["results"][1]["metrics"].update(top1=0.88, sqnr_db=30.01)
    branch["run"]["inputs"]["model of a"] = "2"
    status, output = gate([branch], f"--against={save(tmp_path, base, name='base')[0]}")
    assert status == 0
    assert " (quantize): top1 0.900 -> 0.880, max_drop of top1 0.01 -> 0.05\n" in output
    assert "c.npu.yaml::kl630-builtin-default (convert, quantize, compile): new" in output
    assert "model of a: changed" in output


def test_the_gate_and_the_summary_tell_of_the_same_changes(gate, tmp_path):
    base, branch = run_record(cases=["a"]), run_record(cases=["a"])
    base["results"][1]["metrics"].update(top1=0.8814, cycles=1000)
    branch["results"][1]["metrics"].update(top1=0.8806, cycles=1200)
    check = {"limit": "max_mismatches", "value": 0, "bound": 0, "origin": "a:1", "passed": True}
    base["results"][2]["checks"] = [check]
    crashed = {"evidence": None, "samples": 0, "metrics": {}, "toolchain_version": "2.0"}
    end_as(branch["results"][2], "failed", "crash", **crashed)
    against = f"--against={save(tmp_path, base, name='base')[0]}"
    output = gate([branch], against, "--markdown=summary.md")[1]
    for told in (
        "top1 0.88140 -> 0.88060, cycles 1000 -> 1200",
        "passed -> failed, toolchain_version 1.0 -> 2.0",
    ):
        assert f": {told}\n" in output
        assert f"`{told}`" in (tmp_path / "summary.md").read_text()


def test_merged_results_pass_again_and_text_cannot_steer_the_terminal(gate, tmp_path):
    assert gate(halves(), "--json=merged.json")[0] == 0
    merged = json.loads((tmp_path / "merged.json").read_text())
    assert gate([merged])[0] == 0
    merged["run"]["errors"] = ["\x1b[2J\ngate: passed"]
    output = gate([merged])[1]
    assert "\x1b" not in output
    assert "gate: passed" not in output.splitlines()


@pytest.mark.parametrize(("commits", "commit"), [("aa", "a"), ("ab", None)])
def test_merged_results_have_the_first_start_and_the_common_commit(gate, tmp_path, commits, commit):
    parts, times = halves(), ("2030-01-02T00:00:00Z", "2030-01-01T23:59:00Z")
    for part, started, own in zip(parts, times, commits, strict=True):
        part["run"] |= {"started": started, "commit": own}
    gate(parts, "--json=merged.json")
    run = json.loads((tmp_path / "merged.json").read_text())["run"]
    assert (run["started"], run["commit"]) == (times[1], commit)


@pytest.mark.parametrize(("code", "status"), [("option-unused", 1), ("cpu-fallback", 0)])
def test_a_strict_gate_fails_on_a_warning_that_something_went_unchecked(gate, code, status):
    record = run_record()
    record["results"][1]["findings"] = [{"code": code, "severity": "warning", "message": "why"}]
    assert gate([record])[0] == 0
    strict_status, output = gate([record], "--strict")
    assert (strict_status, f"[{code}] a on kl630: why" in output) == (status, bool(status))
