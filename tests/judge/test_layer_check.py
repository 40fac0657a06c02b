"""From the check of each layer to the verdict and the evidence of `compile`."""

import pytest

from pytest_npu.judge.layer_check import with_layer_check
from pytest_npu.judge.verdict import judge
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.results import LayerCheck, Measurement, Mismatch
from tests.project import CASE

OWN = "thresholds: {compile: {max_layer_lsb: 2}}"
INHERITED = "defaults: {compile: {max_layer_lsb: 2}}"
SOUND = LayerCheck(samples=4, layers=9, max_lsb=1)
POOL = Mismatch(layer="pool", tensor="p", operator="AveragePool", count=7, elements=64, max_lsb=30)
WRONG = LayerCheck(samples=4, layers=9, max_lsb=30, mismatches=[POOL], clearly_wrong=["p"])
NONE = LayerCheck(note="it cannot trace")


@pytest.fixture
def verdict(project, monkeypatch):
    monkeypatch.chdir(project.root)

    def decide(check, case="", thresholds="", evidence="same-simulator", **more):
        project.write("thresholds.yaml", thresholds)
        (cell,) = Matrix(project.root, ["630"]).cells(project.write("a.npu.yaml", CASE + case))
        fields = {"compared": ["x", "y"], "samples": 9, "outputs": {"y": {"mismatches": 0}}}
        stored = Measurement(**fields, evidence=evidence, layer_check=check, **more)
        measured = with_layer_check(stored, cell.threshold_sources)
        assert (stored.evidence, stored.findings) == (evidence, [])
        findings = judge("compile", measured, cell.threshold_sources, "-")[1] + measured.findings
        decide.text = "\n".join(f"{finding.node}: {finding.message}" for finding in findings)
        return measured.evidence, [finding.code for finding in findings]

    return decide


def test_without_the_limit_a_wrong_layer_is_a_warning_and_the_evidence_stays(verdict):
    assert verdict(SOUND) == verdict(NONE) == ("same-simulator", [])
    assert verdict(WRONG) == ("same-simulator", ["layer-mismatch"])
    assert "'pool' (AveragePool)" in verdict.text and "30 LSB in 7 of 64" in verdict.text


@pytest.mark.parametrize("limit", [{"case": OWN}, {"thresholds": INHERITED}])
def test_the_limit_gates_and_makes_the_evidence_independent(verdict, limit):
    assert verdict(SOUND, **limit) == ("independent", [])
    assert verdict(WRONG, **limit) == ("independent", ["bit-mismatch"])
    assert verdict.text.startswith("pool: max_layer_lsb is 30")


def test_a_binary_that_never_ran_gains_no_evidence(verdict):
    assert verdict(SOUND, OWN, evidence="build-only") == ("build-only", [])


@pytest.mark.parametrize(
    ("gap", "text"),
    [
        ({"unchecked": {"top": "its result is not traced"}}, "1 node(s): 'top' (its result is"),
        ({"changed_outputs": ["y"]}, "tracing changed the output y"),
    ],
)
def test_a_partial_check_says_what_it_left_out_and_gains_no_evidence(verdict, gap, text):
    assert verdict(SOUND.model_copy(update=gap), OWN) == ("same-simulator", ["layers-unchecked"])
    assert "checked 9 layer(s)" in verdict.text and text in verdict.text


def test_a_limit_that_checked_no_layer_is_never_silent(verdict):
    assert verdict(NONE, OWN) == ("same-simulator", ["bad-input"])
    assert "it cannot trace" in verdict.text
    assert verdict(NONE, thresholds=INHERITED) == ("same-simulator", ["layers-unchecked"])
    assert "it cannot trace" in verdict.text


@pytest.mark.parametrize(("lsb", "codes"), [(0, []), (3, ["bit-mismatch"])])
def test_two_implementations_that_were_compared_in_every_layer_answer_it(verdict, lsb, codes):
    assert verdict(None, OWN, evidence="independent", layers={"max_lsb": lsb})[1] == codes


def test_a_crash_in_the_check_fails_only_a_case_that_has_the_limit(project):
    project.use_stand_ins().add_case("""\
        options: {faulty: {fault: unreadable-weights, stage: compile}}
        variants:
          plain: {}
          gated: {thresholds: {compile: {max_layer_lsb: 2}}}
          disabled: {thresholds: {compile: {max_layer_lsb: null}}}
        """)
    run = project.pytest("--npu-target=630", "--npu-toolchain=faulty", "-m", "compile")
    plain, disabled = (run.result("compile", variant=name) for name in ("plain", "disabled"))
    assert plain["outcome"] == "passed" and "the check failed" in plain["layer_check"]["note"]
    assert disabled["outcome"] == "passed" and not disabled["layer_check"]
    assert "crash" in run.codes("compile", variant="gated")
