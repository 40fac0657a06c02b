import pytest


def expecting(finding, match="{}", stage="quantize"):
    return f"xfail: [{{match: {match}, stage: {stage}, finding: {finding}, reason: known}}]\n"


TIGHT = "thresholds: {quantize: {min_sqnr_db: 60}}\n"
TWO_TIGHT = "thresholds: {quantize: {min_sqnr_db: 60, max_abs_error: 0}}\n"
CRASH = "options: {faulty: {fault: segfault, stage: quantize}}\n"
CASES = {
    "expected": (TIGHT + expecting("limit-missed"), "xfailed"),
    "mended": (expecting("limit-missed"), "failed"),
    "that-limit": (TIGHT + expecting("limit-missed, limits: min_sqnr_db"), "xfailed"),
    "one-limit-more": (TWO_TIGHT + expecting("limit-missed, limits: min_sqnr_db"), "failed"),
    "other-cause": (CRASH + expecting("limit-missed"), "failed"),
    "other-target": (TIGHT + expecting("limit-missed", "{target: 720}"), "failed"),
    "in-range": (TIGHT + expecting("limit-missed", "{toolchain_version: <1.1}"), "xfailed"),
    "lapsed": (TIGHT + expecting("limit-missed", "{toolchain_version: <1}"), "failed"),
    "lapsed-and-mended": (expecting("limit-missed", "{toolchain_version: <1}"), "passed"),
}


def test_an_expected_failure_is_strict_and_tied_to_one_cause(project):
    for name, (text, _) in CASES.items():
        project.add_case(text, name)
    run = project.use_stand_ins().pytest("--npu-target=630", "--npu-toolchain=faulty", "-mquantize")
    assert {r["case"]: r["outcome"] for r in run.results} == {n: c[1] for n, c in CASES.items()}
    findings = run.result("quantize", case="mended")["findings"]
    assert [each["code"] for each in findings if each["severity"] == "error"] == ["unexpected-pass"]


@pytest.mark.parametrize("selection", ["npu", "compile"])
def test_an_expected_crash_leaves_the_run_green(project, selection):
    project.add_case(CRASH + expecting("crash"))
    run = project.use_stand_ins().pytest(
        "--npu-target=630", "--npu-toolchain=faulty", "-m", selection
    )
    assert run.status == 0
    assert run.result("compile")["outcome"] == "blocked"
