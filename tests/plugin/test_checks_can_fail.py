"""Each check is shown a fault of its kind, and must go red alone."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.process.watching import all_end, stopped_in_its_hang

FAULTS = {
    "wrong-fold": "convert",
    "wrong-rounding": "compile",
    "segfault": "quantize",
    "abort": "compile",
    "exit-0": "convert",
    "exception": "quantize",
    "no-artifact": "quantize",
    "stops-early": "quantize",
    "other-target": "compile",
    "halved": "compile",
    "nan": "quantize",
    "cropped": "quantize",
    "constant": "quantize",
}
ALL_PASSED = {"convert": "passed", "quantize": "passed", "compile": "passed"}


@pytest.fixture(scope="module")
def run(shared_project):
    project = shared_project.use_stand_ins()
    project.add_case(name="healthy")
    project.add_case("thresholds:\n  quantize: {min_sqnr_db: 60}\n", name="tight")
    for fault, stage in FAULTS.items():
        project.add_case(f"options: {{faulty: {{fault: {fault}, stage: {stage}}}}}", name=fault)
    return project.pytest("--npu-target=630", "--npu-toolchain=faulty")


def test_the_healthy_case_passes_among_the_others(run):
    assert run.status == 1
    assert run.outcomes(case="healthy") == ALL_PASSED
    assert run.record["run"]["complete"]
    assert "Traceback" not in run.output


def test_a_wrong_fold_turns_convert_red(run):
    assert run.outcomes(case="wrong-fold") == ALL_PASSED | {"convert": "failed"}
    assert 55 < run.result("convert", case="wrong-fold")["metrics"]["sqnr_db"] < 65


def test_a_wrong_rounding_rule_turns_compile_red(run):
    result = run.result("compile", case="wrong-rounding")
    assert run.outcomes(case="wrong-rounding") == ALL_PASSED | {"compile": "failed"}
    assert run.codes("compile", case="wrong-rounding") == {"bit-mismatch"}
    assert result["first_bad_layer"] == "conv"
    assert result["metrics"]["mismatches"] > 0


def test_a_tightened_budget_turns_quantize_red_on_one_screen(run):
    assert run.outcomes(case="tight") == ALL_PASSED | {"quantize": "failed"}
    screen = run.output.partition("tight kl630-faulty-default quantize")[2].partition("\n__")[0]
    measured = run.result("quantize", case="tight")["metrics"]["sqnr_db"]
    for text in (
        f"sqnr_db is {measured:.4g}",
        "min_sqnr_db 60 (tight.npu.yaml:5)",
        "on 60 samples",
        "pytest tight.npu.yaml::kl630-faulty-default::quantize --npu-target=kl630",
    ):
        assert text in screen
    assert len(screen.splitlines()) <= 24


def test_a_segfault_fails_one_test_and_can_be_replayed(run, shared_project):
    assert run.outcomes(case="segfault") == {
        "convert": "passed",
        "quantize": "failed",
        "compile": "blocked",
    }
    assert "SIGSEGV" in run.messages("quantize", case="segfault")
    log = run.result("quantize", case="segfault")["log"]
    assert any("last words" in line for line in log["tail"])
    assert Path(log["path"]).is_file()
    replay = subprocess.run(
        shlex.split(log["replay"]), env=shared_project.environment(), capture_output=True
    )
    assert replay.returncode == -11


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ("abort", "crash", "SIGABRT"),
        ("exit-0", "toolchain-error", "left no result"),
        ("exception", "toolchain-error", "unimplemented feature"),
        ("no-artifact", "toolchain-error", "produced no artifact"),
        ("stops-early", "toolchain-error", "no result for sample 5"),
        ("other-target", "target-mismatch", "built for kl630, not for kl520"),
        ("nan", "output-non-finite", "'scores'"),
        ("cropped", "output-shape", "[1, 3] (source) and [1, 2] (quantized)"),
        ("constant", "output-constant", "'scores'"),
    ],
)
def test_success_needs_evidence(run, fault, code, words):
    stage = FAULTS[fault]
    assert run.result(stage, case=fault)["outcome"] == "failed"
    assert code in run.codes(stage, case=fault)
    assert words in run.messages(stage, case=fault)


def test_a_hang_is_stopped_with_all_its_processes(project):
    def run_with_timeout(seconds):
        limit = f"stages: {{compile: {{timeout: {seconds}}}}}"
        project.add_case(f"options: {{faulty: {{fault: hang, stage: compile}}}}\n{limit}")
        return project.pytest("--npu-target=630", "--npu-toolchain=faulty", "-mcompile")

    project.use_stand_ins().env["FAULTY_PIDS"] = str(pids := project.root / "pids")
    run = stopped_in_its_hang(run_with_timeout, lambda _: pids.exists())
    assert run.codes("compile") == {"timeout"}
    assert all_end(pids)


def test_a_blocked_test_is_red_when_its_cause_is_not_selected(run, shared_project):
    alone = shared_project.pytest(
        "--npu-target=630", "--npu-toolchain=faulty", "segfault.npu.yaml", "-m", "compile"
    )
    assert alone.status == 1
    assert alone.outcomes() == {"compile": "blocked"}


def test_equal_integers_on_another_scale_fail(run):
    assert run.result("compile", case="halved")["outcome"] == "failed"
    assert run.codes("compile", case="halved") == {"bit-mismatch", "scale-mismatch"}


def test_an_artifact_that_is_built_again_is_measured_again(run, shared_project):
    shutil.rmtree(Path(run.result("convert", case="healthy")["artifact"]).parent)
    shared_project.env["FAULTY_TODAY"] = "convert"
    again = shared_project.pytest(
        "--npu-target=630", "--npu-toolchain=faulty", "healthy.npu.yaml", "-m", "convert"
    )
    assert again.outcomes() == {"convert": "failed"}
