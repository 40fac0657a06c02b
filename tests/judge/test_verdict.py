"""Thresholds from their files to a verdict."""

import re

import pytest

from pytest_npu.judge.intervals import drop_intervals
from pytest_npu.judge.verdict import judge
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.results import Measurement
from tests.project import CASE

OUTPUTS = {"a": {"sqnr_db": 30.0}, "b": {"sqnr_db": 18.0}}
LABELLED = {"top1": 0.861, "top1_reference": 0.881}


@pytest.fixture
def verdict(project, monkeypatch):
    monkeypatch.chdir(project.root)

    def decide(thresholds="", case="", stage="quantize", **measured):
        project.write("thresholds.yaml", thresholds)
        (cell,) = Matrix(project.root, ["630"]).cells(project.write("a.npu.yaml", CASE + case))
        fields = {"compared": ["x", "y"], "samples": 9, "evidence": "independent"}
        fields["scored"] = {metric: list(OUTPUTS) for metric in measured.get("metrics", {})}
        measurement = Measurement(**fields | {"outputs": OUTPUTS} | measured)
        checks, findings = judge(stage, measurement, cell.threshold_sources, "a.npu.yaml:1")
        decide.messages = [finding.message for finding in findings]
        missed = [(c.limit, c.subject, c.bound, c.origin) for c in checks if not c.passed]
        return missed, [finding.code for finding in findings]

    return decide


def test_without_labels_each_output_needs_20_db(verdict):
    (missed,), codes = verdict()
    assert (missed[:3], codes) == (("min_sqnr_db", "b", 20), ["limit-missed"])


@pytest.mark.parametrize(("top1", "codes"), [(0.861, []), (0.860, ["limit-missed"])])
def test_with_labels_the_metric_may_drop_by_two_points(verdict, top1, codes):
    assert verdict(metrics=LABELLED | {"top1": top1}, labelled=True)[1] == codes


def test_later_layers_win_and_are_cited(verdict):
    thresholds = (
        "defaults: {quantize: {min_sqnr_db: 21}}\n"
        "overrides:\n"
        "  - {match: {target: 630, case: 'a*'}, quantize: {min_sqnr_db: 22}}\n"
        "  - {match: {target: 720}, quantize: {min_sqnr_db: 1}}\n"
    )
    case = "thresholds: {quantize: {min_sqnr_db: 23}}\n"
    variant = "variants:\n  v: {thresholds: {quantize: {min_sqnr_db: 24}}}"
    assert verdict(thresholds)[0] == [("min_sqnr_db", "b", 22, "thresholds.yaml:3")]
    assert verdict(thresholds, case)[0] == [("min_sqnr_db", "b", 23, "a.npu.yaml:4")]
    assert verdict(thresholds, case + variant)[0] == [("min_sqnr_db", "b", 24, "a.npu.yaml:6")]


def test_one_output_can_be_refined(verdict):
    case = "thresholds: {quantize: {min_sqnr_db: 35, outputs: {b: {min_sqnr_db: 15}}}}"
    assert [missed[:3] for missed in verdict(case=case)[0]] == [("min_sqnr_db", "a", 35)]


def test_an_inherited_limit_applies_only_where_it_can_be_measured(verdict):
    limit = "{quantize: {min_sqnr_db: 1, min: {map: 0.5}}}"
    assert verdict(f"defaults: {limit}")[1] == []
    assert verdict(case=f"thresholds: {limit}")[1] == ["bad-input"]


@pytest.mark.parametrize(
    ("match", "names", "codes"),
    [
        ("{case: a}", "boxs", ["bad-input"]),
        ("{case: a}", "mask", ["bad-input"]),
        ("{case: a}", "boxes", []),
        ("{case: 'a*'}", "boxs", ["limit-unused"]),
        ("{}", "Boxes", ["limit-unused"]),
        ("{}", "mask", []),
        ("{case: [a, b]}", "mask", []),
        ("{}", "boxes boxes2", []),
    ],
)
def test_an_inherited_limit_on_an_output_that_is_not_there(verdict, match, names, codes):
    outputs = ", ".join(f"{name}: {{min_sqnr_db: 25}}" for name in names.split())
    thresholds = f"overrides: [{{match: {match}, quantize: {{outputs: {{{outputs}}}}}}}]"
    assert verdict(thresholds, outputs={"boxes": {"sqnr_db": 30.0}})[1] == codes
    for message in verdict.messages:
        assert message.startswith("thresholds.yaml:1: min_sqnr_db cannot apply: ")
        assert f"no output '{names}'" in message
    assert verdict(thresholds, outputs={}, evidence="build-only")[1] == []


def test_switching_every_limit_off_is_an_error(verdict):
    assert verdict("defaults: {quantize: {min_sqnr_db: null}}")[1] == ["bad-input"]
    only_a_cost = "defaults: {quantize: {min_sqnr_db: null, max_cpu_nodes: 0}}"
    assert verdict(only_a_cost, metrics={"cpu_nodes": 1})[1] == ["limit-missed", "bad-input"]


@pytest.mark.parametrize(
    ("limit", "codes"),
    [
        ("{}", ["bit-mismatch"]),
        ("{max_lsb: 2}", []),
        ("{max_lsb: 1}", ["bit-mismatch"]),
        ("{max_lsb: 2, max_mismatches: 3}", ["bit-mismatch"]),
        ("{max_lsb: 2, max_cpu_nodes: 0}", ["limit-missed"]),
        ("{max_lsb: 2, min_evidence: independent}", ["limit-missed"]),
    ],
)
def test_compile_limits(verdict, limit, codes):
    found = verdict(
        case=f"thresholds: {{compile: {limit}}}",
        stage="compile",
        outputs={"a": {"mismatches": 4, "max_lsb": 2}},
        metrics={"cpu_nodes": 1},
        evidence="same-simulator",
    )
    assert found[1] == codes


@pytest.mark.parametrize(("ratio", "codes"), [(0.97, []), (0.99, ["limit-missed"])])
def test_min_retained_is_a_ratio(verdict, ratio, codes):
    case = f"thresholds: {{quantize: {{min_retained: {{top1: {ratio}}}}}}}"
    assert verdict(case=case, metrics=LABELLED, labelled=True)[1] == codes


@pytest.mark.parametrize(("score", "codes"), [(-1, []), (-2.01, []), (-2.03, ["limit-missed"])])
def test_min_retained_holds_for_a_metric_that_is_negative(verdict, score, codes):
    case = (
        "variants:\n  v:\n    evaluation: {task: custom, metrics: {fit: 'h.py:f'}}\n"
        "    thresholds: {quantize: {min_sqnr_db: 1, min_retained: {fit: 0.99}}}"
    )
    assert verdict(case=case, metrics={"fit": score, "fit_reference": -2})[1] == codes


def flips(lost, gained, samples):
    metrics = {"top1": 0.9 - (lost - gained) / samples, "top1_reference": 0.9}
    intervals = drop_intervals(metrics, samples, {"top1": (lost, gained)}, {})
    return {"metrics": metrics, "intervals": intervals, "samples": samples, "labelled": True}


@pytest.mark.parametrize(
    ("limit", "counts", "codes"),
    [
        ("max_drop: {top1: 0.01}", (0, 0, 50), ["budget-unresolvable"]),
        ("max_drop: {top1: 0.01}", (1, 0, 50), ["limit-missed", "budget-unresolvable"]),
        ("max_drop: {top1: 0.01}", (20, 0, 50), ["limit-missed"]),
        ("max_drop: {top1: 0.01}", (0, 0, 1000), []),
        ("max_drop: {top1: 0}", (0, 0, 50), []),
        ("min_retained: {top1: 0.99}", (0, 0, 300), ["budget-unresolvable"]),
        ("max_drop: {top1: 0.02}", (15, 0, 1000), []),
        ("max_drop_bound: {top1: 0.02}", (15, 0, 1000), ["limit-missed", "budget-unresolvable"]),
        ("max_drop_bound: {top1: 0.02}", (5, 0, 1000), []),
        ("max_drop_bound: {top1: 0.05}", (30, 0, 1000), []),  # the shipped 0.02 is lifted
        ("max_drop_bound: {top1: 0.05}, max_drop: {top1: 0.02}", (30, 0, 1000), ["limit-missed"]),
    ],
)
def test_a_budget_against_the_interval(verdict, limit, counts, codes):
    assert verdict(case=f"thresholds: {{quantize: {{{limit}}}}}", **flips(*counts))[1] == codes


@pytest.mark.parametrize("flipping", [0, 0.01, 0.05])
def test_the_number_of_samples_that_is_asked_for_would_do(verdict, flipping):
    def codes(samples):
        count = round(samples * flipping)
        limits = "defaults: {quantize: {max_drop: {top1: 0.01}}}"
        return verdict(limits, **flips(count, count, samples))[1]

    assert codes(100) == ["budget-unresolvable"]
    needed = int(re.search(r"about (\d+) samples would", verdict.messages[0])[1])
    assert (codes(needed), codes(int(needed * 0.7))) == ([], ["budget-unresolvable"])


def test_a_slack_is_no_limit(verdict):
    case = "thresholds: {quantize: {slack: {sqnr_db: 1}, min_sqnr_db: %s}}"
    assert (verdict(case=case % 1)[1], verdict(case=case % "null")[1]) == ([], ["bad-input"])


def test_a_quantized_source_is_spared_the_sqnr_but_not_the_evidence(verdict):
    thresholds = "defaults: {convert: {min_evidence: independent}}"
    measured = {"source_rounds_activations": True, "layers": {"mismatches": 0}, "stage": "convert"}
    assert verdict(thresholds, **measured) == ([], [])
    (missed,), _ = verdict(thresholds, evidence="same-simulator", **measured)
    assert missed[0] == "min_evidence"


@pytest.mark.parametrize(
    ("db", "limits", "codes"),
    [
        (20.0, "", []),
        (19.9, "", ["output-noisy"]),
        (10.0, "", ["output-noisy"]),
        (9.9, "", ["limit-missed"]),
        (9.9, "outputs: {b: {min_sqnr_db: 5}}", []),
        (9.9, "outputs: {b: {min_sqnr_db: null}}", []),
        (9.9, "outputs: {a: {min_sqnr_db: 1}}", ["limit-missed"]),
        (9.9, "min_sqnr_db: 1", []),
        (9.9, "min_sqnr_db: null", ["output-unjudged"]),
        (9.9, "min: {agreement: 0.5}", []),
        (30.0, "max_drop: null, outputs: {b: {min_sqnr_db: 5}}", ["output-unjudged"]),
        (30.0, "max_drop: null", ["bad-input"]),
    ],
)
def test_an_output_that_no_task_scores(verdict, db, limits, codes):
    measured = {
        "outputs": {"a": {"sqnr_db": 3.0}, "b": {"sqnr_db": db}},
        "metrics": LABELLED | {"agreement": 0.9},
        "scored": {"top1": ["a"], "agreement": ["b"]},
    }
    case = f"thresholds: {{quantize: {{{limits}}}}}"
    assert verdict(case=case, labelled=True, **measured)[1] == codes


@pytest.mark.parametrize(("limit", "codes"), [("max_lsb: 1", []), ("", ["output-unjudged"])])
def test_an_output_that_compile_does_not_judge_is_named(verdict, limit, codes):
    inherited = f"defaults: {{compile: {{max_mismatches: null, {limit}}}}}"
    case = "thresholds: {compile: {outputs: {a: {max_lsb: 0}}}}"
    outputs = {"a": {"mismatches": 0, "max_lsb": 0}, "b": {"mismatches": 0}}
    assert verdict(inherited, case, stage="compile", outputs=outputs)[1] == codes


@pytest.mark.parametrize(
    ("rounds", "db", "thresholds", "missed"),
    [
        (False, 79.0, "", [("min_sqnr_db", "a", 80)]),
        (True, 15.0, "", []),
        (True, -6.0, "", [("min_sqnr_db", "a", 10)]),
        (True, 25.0, "defaults: {convert: {min_sqnr_db: 20}}", []),
        (True, 25.0, "defaults: {convert: {max_drop: {top1: 0.01}}}", [("max_drop", "top1", 0.01)]),
        (
            True,
            25.0,
            "overrides: [{match: {case: a}, convert: {min_sqnr_db: 30}}]",
            [("min_sqnr_db", "a", 30)],
        ),
    ],
)
def test_convert_judges_the_outputs_of_a_quantized_source(verdict, rounds, db, thresholds, missed):
    measured = {"outputs": {"a": {"sqnr_db": db}}, "layers": {"mismatches": 0}, "metrics": LABELLED}
    measured |= {"source_is_quantized": True, "source_rounds_activations": rounds}
    checks, codes = verdict(thresholds, stage="convert", **measured)
    assert ([check[:3] for check in checks], len(codes)) == (missed, len(missed))


@pytest.mark.parametrize(("top1", "codes"), [(0.87, ["class-lost"]), (0.5, ["limit-missed"])])
def test_a_lost_class_is_reported_where_the_budget_hides_it(verdict, top1, codes):
    metrics = LABELLED | {"top1": top1}
    assert verdict(metrics=metrics, lost_classes=["fox"], labelled=True)[1] == codes


@pytest.mark.parametrize(
    ("limits", "codes"),
    [
        ("findings: {}", []),
        ("findings: {output-collapsed: warning}", ["class-lost"]),
        ("findings: {output-collapsed: ignore}, quantize: {max_cpu_nodes: 0}",
         ["limit-missed", "class-lost"]),
    ],
)  # fmt: skip
def test_only_a_failure_of_accuracy_stands_for_a_lost_class(verdict, limits, codes):
    measured = {"metrics": LABELLED | {"cpu_nodes": 1}, "lost_classes": ["fox"], "labelled": True}
    measured["findings"] = [{"code": "output-collapsed", "message": "in output 'b'"}]
    assert verdict(case=f"thresholds: {{{limits}}}", **measured)[1] == codes


@pytest.mark.parametrize(
    ("shared", "own", "codes"),
    [
        ("min_sqnr_db: 90", "", ["limit-unused"]),
        ("outputs: {b: {min_sqnr_db: 20}}", "", ["limit-unused"]),
        ("min_sqnr_db: 15", "", []),
        ("min_sqnr_db: 90", "min_sqnr_db: 15", []),
    ],
)
def test_a_shared_limit_that_a_quantized_source_would_miss_is_named(verdict, shared, own, codes):
    measured = {"source_rounds_activations": True, "layers": {"mismatches": 0}, "stage": "convert"}
    files = f"defaults: {{convert: {{{shared}}}}}", f"thresholds: {{convert: {{{own}}}}}"
    assert verdict(*files, **measured) == ([], codes)
