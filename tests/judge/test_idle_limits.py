import re

import pytest

from pytest_npu.judge.idle_limits import idle_limits
from pytest_npu.judge.verdict import judge
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.pipeline.stage_result import blank_result
from pytest_npu.results import Measurement
from tests.project import CASE

MEASURED = Measurement(
    compared=["source", "quantized"],
    samples=1000,
    evidence="independent",
    labelled=True,
    metrics={"top1": 0.8, "top1_reference": 0.8, "sqnr_db": 30, "cpu_nodes": 0, "npu_nodes": 5},
    outputs={"y": {"sqnr_db": 30, "cosine": 0.99, "max_lsb": 0}},
)


@pytest.mark.parametrize(
    ("match", "limits", "code"),
    [
        ("n*", "max_drop: {top1: 1}", "limit-cannot-fail"),
        ("n*", "max_drop: {top1: 0.8}", "limit-cannot-fail"),
        ("n*", "max_drop: {top1: 0.79}", None),
        ("n*", "max_drop: {top1: null}, min_sqnr_db: 0", None),
        ("n*", "max_drop_bound: {top1: 1}", "limit-cannot-fail"),
        ("n*", "min: {top1: 0}", "limit-cannot-fail"),
        ("n*", "min_retained: {top1: 0}", "limit-cannot-fail"),
        ("n*", "slack: {top1: 1}", "limit-cannot-fail"),
        ("n*", "outputs: {y: {min_cosine: -1}}", "limit-cannot-fail"),
        ("n*", "min_sqnr_db: -999", "limit-cannot-fail"),
        ("n*", "max_lsb: 255", "limit-cannot-fail"),
        ("n*", "max_lsb: 254", None),
        ("n*", "min_evidence: build-only", "limit-cannot-fail"),
        ("net", "max_cpu_nodes: 5", "limit-cannot-fail"),
        ("net", "max_cpu_nodes: 4", None),
        ("n*", "max_cpu_nodes: 5", None),  # a shared limit may be meant for larger models
        ("net", "min_fps: 30", "limit-unused"),
        ("net", "min: {map: 0.3}", "limit-unused"),
        ("n*", "min_fps: 30", None),
    ],
)
def test_a_limit_that_judges_nothing_is_named(project, match, limits, code):
    override = f"overrides: [{{match: {{case: '{match}'}}, quantize: {{{limits}}}}}]"
    project.write("thresholds.yaml", override)
    (cell,) = Matrix(project.root, ["630"]).cells(project.write("net.npu.yaml", CASE))
    result = blank_result(cell, "quantize")
    result.metrics, result.outputs = MEASURED.metrics, MEASURED.outputs
    result.options = {"activation_bits": 8}
    result.checks, _ = judge("quantize", MEASURED, cell.threshold_sources, "here")
    findings = list(idle_limits(result, cell.threshold_sources, {}))
    assert [finding.code for finding in findings] == ([code] if code else [])
    assert all("thresholds.yaml:1: " in finding.message for finding in findings)


def test_a_budget_for_more_mismatches_than_values_cannot_fail(project):
    def findings(limits):
        project.add_case(f"stages: {{compile: {{samples: 2}}}}\nthresholds: {{compile: {limits}}}")
        return project.run_cells("630", stages=["compile"]).messages("compile")

    named = re.search(r"cannot fail.* at most (\d+) values", findings("{max_mismatches: 9999999}"))
    assert "cannot fail" in findings(f"{{max_mismatches: {named[1]}}}")
    assert "cannot fail" not in findings(f"{{max_mismatches: {int(named[1]) - 1}}}")
