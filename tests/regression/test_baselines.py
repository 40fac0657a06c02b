"""Made-up results against their baseline, and the file between them."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from pytest_npu.config.case import load_case
from pytest_npu.errors import InputError
from pytest_npu.regression.baselines import compare_with_baseline, update_baselines
from pytest_npu.results import Interval, Result
from tests.project import CASE, Project

METRICS = {"sqnr_db": 30.0, "top1": 0.9, "top1_reference": 0.91, "cpu_nodes": 1, "cycles": 1000}
COUNTED = Interval(drop=0.01, low=0, high=0.02, method="exact", lost=10, gained=0)


def result(metrics=None, **fields):
    usual = {
        "id": "", "case": "net", "target": "kl630", "variant": "default", "toolchain": "builtin",
        "stage": "quantize", "outcome": "passed", "samples": 1000, "toolchain_version": "1.10",
        "metrics": METRICS | (metrics or {}), "intervals": {"top1": COUNTED},
        "fingerprints": {"model": "1234e678" * 8}, "output_digest": "00123456" * 8,
    }  # fmt: skip
    return Result(**usual | fields)


class Baseline:
    def __init__(self, project):
        self.project, self.case = project, project.write("net.npu.yaml", CASE)
        self.path = project.root / "net.baseline.yaml"

    def findings(self, measured, limits="{}"):
        self.project.write("net.npu.yaml", f"{CASE}thresholds: {{quantize: {limits}}}")
        return compare_with_baseline(measured, self.case, load_case(self.case)[0].threshold_sources)

    def codes(self, measured, limits="{}"):
        return [
            finding.code.removeprefix("baseline-") for finding in self.findings(measured, limits)
        ]

    def record(self, *results):
        for each in results:
            self.findings(each)
        return update_baselines(results, {"net": self.case})


@pytest.fixture
def baseline(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return Baseline(project)


@pytest.mark.parametrize(
    ("metrics", "limits", "codes"),
    [
        ({}, "{}", []),
        ({"top1": 0.897, "sqnr_db": 29.0, "cycles": 1020}, "{}", []),
        ({"top1": 0.896}, "{}", ["regressed"]),
        ({"sqnr_db": 28.9}, "{}", ["regressed"]),
        ({"cpu_nodes": 2}, "{}", ["regressed"]),
        ({"cycles": 1021}, "{}", ["regressed"]),
        ({"top1": 0.904}, "{}", ["stale"]),
        ({"cpu_nodes": 0}, "{}", ["stale"]),
        ({"top1": 0.95, "sqnr_db": 20.0}, "{}", ["regressed"]),
        ({"top1_reference": 0.5}, "{}", []),
        ({"agreement": 0.99}, "{}", ["missing"]),
        ({"top1": 0.899}, "{slack: {top1: 0}}", ["regressed"]),
        ({"top1": 0.89}, "{slack: {top1: 0.01}}", []),
        ({"sqnr_db": 3.0}, "{slack: {sqnr_db: null}}", []),
        ({}, "{slack: {sqnr: 2}}", ["bad-input"]),
    ],
)
def test_each_figure_may_move_by_its_slack(baseline, metrics, limits, codes):
    baseline.record(result())
    assert baseline.codes(result(metrics), limits) == codes


@pytest.mark.parametrize(("right", "codes"), [(54, []), (53, ["regressed"])])
def test_one_sample_may_fall_either_way(baseline, right, codes):
    baseline.record(result({"top1": 55 / 60}, samples=60))
    assert baseline.codes(result({"top1": right / 60}, samples=60)) == codes


@pytest.mark.parametrize(("db", "codes"), [(200.0, []), (93.0, []), (85.0, ["regressed"])])
def test_float_noise_at_convert_is_no_figure(baseline, db, codes):
    baseline.record(result({"sqnr_db": 131.0}, stage="convert"))
    assert baseline.codes(result({"sqnr_db": db}, stage="convert")) == codes


def test_a_figure_that_is_no_longer_measured_has_regressed(baseline):
    baseline.record(result())
    unlabelled = result()
    del unlabelled.metrics["top1"]
    (finding,) = baseline.findings(unlabelled)
    assert finding.code == "baseline-regressed"
    assert "top1 was 0.9 and is no longer measured" in finding.message


@pytest.mark.parametrize("name", ["boxes", "7", "null", 'a: "b" #${HOME}\n\u2028é😀'])
def test_an_output_cannot_hide_behind_a_worse_one(baseline, name):
    def outputs(db):
        return result(outputs={"worst": {"sqnr_db": 30.0}, name: {"sqnr_db": db}})

    baseline.record(outputs(50.0))
    assert baseline.codes(outputs(50.0)) == []
    (finding,) = baseline.findings(outputs(44.0))
    assert f"sqnr_db of output '{name}' fell from 50 to 44" in finding.message


def test_an_update_touches_only_what_passed_and_moved(baseline):
    baseline.record(result(), result(target="kl520"), result(target="kl720"))
    before = baseline.path.read_text()
    assert list(yaml.safe_load(before)["cells"]) == [
        f"{target}-builtin-default" for target in ("kl520", "kl630", "kl720")
    ]
    on_another_cpu = result({"sqnr_db": 30.2, "top1": 0.901}, output_digest="other")
    told = baseline.record(on_another_cpu, result({"top1": 0.1}, target="kl520", outcome="failed"))
    assert baseline.path.read_text() == before
    assert told == ["net.baseline.yaml: stages: 1 unchanged, 1 not recorded, as they did not pass"]

    baseline.record(result({"top1": 0.8}))
    lines = zip(before.splitlines(), baseline.path.read_text().splitlines(), strict=True)
    (changed,) = [new for old, new in lines if old != new]
    assert "top1: 0.8," in changed


@pytest.mark.parametrize("outcome", ["failed", "blocked", "xfailed", "skipped"])
def test_only_a_pass_is_recorded(baseline, outcome):
    baseline.record(result(outcome=outcome))
    assert not baseline.path.exists()
    assert baseline.codes(result()) == ["missing"]


def test_runs_that_end_at_once_lose_nothing(baseline):
    def record(index):
        update_baselines([result(variant=f"v{index}")], {"net": baseline.case})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record, range(8)))
    assert len(yaml.safe_load(baseline.path.read_text())["cells"]) == 8
    assert not list(baseline.project.root.glob(".*"))


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda text: "", "'format' is missing"),
        (lambda text: text[: text.index("      fingerprints")], "'fingerprints' is missing"),
        (lambda text: text.replace("top1: 0.9", "top1: .nan"), "valid number"),
        (lambda text: text.replace("format: 1", "format: 2"), "newer pytest-npu"),
        (lambda text: text.replace("cells:", "<<<<<<< HEAD\ncells:"), "merge conflict"),
    ],
)
def test_a_damaged_baseline_is_an_error_and_is_kept(baseline, damage, said):
    baseline.record(result())
    baseline.path.write_text(text := damage(baseline.path.read_text()))
    (finding,) = baseline.findings(result())
    assert finding.code == "bad-input"
    assert finding.message.startswith("net.baseline.yaml:") and said in finding.message
    with pytest.raises(InputError, match=said):
        baseline.record(result())
    assert baseline.path.read_text() == text


def test_a_dangling_link_is_not_a_missing_baseline(baseline):
    baseline.path.symlink_to("gone")
    assert baseline.codes(result()) == ["bad-input"]


def test_fingerprints_follow_the_inputs_and_not_their_place(tmp_path):
    def quantize(project):
        return project.run_cells("630", stages=["quantize"]).result("quantize")

    here = Project(tmp_path / "here").add_classifier()
    here.write("hooks.py", "def peak(outputs):\n    return outputs['scores'].max()\n")
    here.write(
        "net.npu.yaml",
        CASE.replace("#y}", "#y, task: custom, metrics: {peak: hooks.py:peak}}"),
    )
    here.write("thresholds.yaml", "defaults: {findings: {baseline-missing: error}}")
    first = quantize(here)
    assert [f["code"] for f in first["findings"] if f["severity"] == "error"] == [
        "baseline-missing"
    ]
    update_baselines([Result(**first | {"outcome": "passed"})], {"net": here.root / "net.npu.yaml"})

    shutil.copytree(here.root, tmp_path / "there", ignore=shutil.ignore_patterns(".npu_cache"))
    there = Project(tmp_path / "there")
    moved = quantize(there)
    assert (moved["outcome"], moved["since_baseline"]["changed"]) == ("passed", [])
    assert moved["flipped"] == first["flipped"]
    assert moved["flipped"][0]["sample"].endswith(" of test.npz#x")

    there.write("hooks.py", "def peak(outputs):\n    return outputs['scores'].max() - 1\n")
    with (there.root / "net.npu.yaml").open("a") as case:
        case.write("quantization: {range_method: mse}\n")
    edited = quantize(there)
    assert edited["outcome"] == "failed"
    assert edited["since_baseline"]["changed"] == ["hooks", "options"]


@pytest.mark.parametrize(("quantized", "codes"), [(True, []), (False, ["regressed"])])
def test_sqnr_at_convert_is_stored_only_for_a_float_source(baseline, quantized, codes):
    def converted(db):
        metrics = {"sqnr_db": db, "mismatches": 0}
        return result(metrics, stage="convert", source_is_quantized=quantized)

    baseline.record(converted(100.0))
    assert baseline.codes(converted(40.0)) == codes


def test_updates_cannot_lower_a_figure_by_its_slack_again_and_again(baseline):
    def retrained(step):
        outputs = {"a": {"sqnr_db": 30.0}, "b": {"sqnr_db": 50 - 0.6 * step}}
        metrics = {"top1": 0.9 - 0.002 * step}
        return result(metrics, outputs=outputs, fingerprints={"model": str(step) * 8})

    baseline.record(retrained(0))
    assert baseline.codes(retrained(1)) == []
    baseline.record(retrained(1))
    (finding,) = baseline.findings(retrained(2))
    assert "top1 fell from 0.9 to 0.896" in finding.message
    assert "'b' fell from 50 to 48.8" in finding.message
    baseline.record(retrained(2))  # a loss that was reported is accepted
    assert baseline.codes(retrained(3)) == []


@pytest.mark.parametrize(
    ("labelled", "outputs", "codes"),
    [(False, "f" * 64, ["model-changed"]), (False, "00123456" * 8, []), (True, "f" * 64, [])],
)
def test_a_replaced_model_is_named_if_no_score_judges_it(baseline, labelled, outputs, codes):
    old, new = result(), result(fingerprints={"model": "f" * 64}, output_digest=outputs)
    if not labelled:
        old.metrics = new.metrics = {"sqnr_db": 30.0, "agreement": 0.99}
    baseline.record(old)
    assert baseline.codes(new) == codes
