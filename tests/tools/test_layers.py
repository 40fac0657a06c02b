import json
import shlex

import pytest

from pytest_npu.cli import main
from pytest_npu.pipeline import explaining
from pytest_npu.regression.baselines import update_baselines
from pytest_npu.results import Result
from tests.tools import planted


@pytest.mark.parametrize(("weak", "target"), [(0, "am68a"), (3, "kl630"), (2, "kl520")])
def test_the_cause_is_named_and_not_its_victims(project, weak, target):
    planted.chain(project, "net", weak)
    run = project.run_cells(target, stages=["quantize"])
    result = run.result("quantize")
    assert (result["outcome"], result["first_bad_layer"]) == ("failed", f"conv{weak}")
    assert f"conv{weak} (Conv, with relu{weak})" in run.output
    assert "7 of 8 channels vary by less than a step" in run.output

    analysis = result["layer_analysis"]
    cause, victim = analysis["layers"][weak + 1 : weak + 3]
    assert cause["sqnr_db"] > 20 > victim["inherited_sqnr_db"]
    if target == "kl520":
        assert "has 8 bits only" in analysis["note"]
    else:
        assert analysis["widening"]["confirms"]
        assert analysis["widening"]["sqnr_db"] > 20


def test_a_collapse_fails_at_a_high_sqnr_and_is_traced_to_the_scores(project):
    planted.boxes_and_scores(project, "net")
    run = project.run_cells("am68a", stages=["quantize"])
    result = run.result("quantize")
    assert result["metrics"]["sqnr_db"] > 30
    assert (result["outcome"], run.codes("quantize")) == ("failed", {"output-collapsed"})
    widening = result["layer_analysis"]["widening"]
    assert (widening["layers"], widening["confirms"]) == (["scores", "join"], True)
    assert "removes output-collapsed on 16 samples, which is enough" in run.output


def test_the_samples_that_failed_are_analysed(project):
    planted.late_outlier(project, "net")
    run = project.run_cells("am68a", stages=["quantize"])
    assert run.result("quantize")["first_bad_layer"] == "spiky"
    assert "on 16 samples, which does not fix the failure" in run.output  # it still saturates


def test_the_output_that_failed_is_analysed_and_not_the_worst(project):
    limits = "{min_sqnr_db: 5, outputs: {fine: {min_sqnr_db: 60}}}"
    planted.two_heads(project, "net", f"thresholds: {{quantize: {limits}}}")
    run = project.run_cells("am68a", stages=["quantize"])
    result = run.result("quantize")
    assert result["outputs"]["noisy"]["sqnr_db"] < result["outputs"]["fine"]["sqnr_db"] - 15
    assert result["first_bad_layer"] == "fine"
    assert "takes sqnr_db of 'fine' from" in run.output


def test_a_fault_outside_the_traced_layers_names_no_layer(project):
    planted.chain(project, "net", None, "options: {faulty: {fault: halved, stage: quantize}}")
    run = project.use_stand_ins().pytest(
        "--npu-target=am68a", "--npu-toolchain=faulty", "-mquantize"
    )
    assert (run.status, run.result("quantize")["first_bad_layer"]) == (1, None)
    assert "the traced layers do not explain the failure" in run.output


def test_a_limit_that_is_not_about_accuracy_names_no_layer(project):
    limits = "thresholds: {quantize: {min_sqnr_db: -10, min_evidence: independent, min: {m: 0.9}}}"
    case = planted.chain(project, "net", weak=3, more=limits)
    scoring = "evaluation: {data: test.npy, metrics: {m: m.py:half}}"
    case.write_text(case.read_text().replace("evaluation: test.npy", scoring))
    project.write("m.py", "def half(outputs):\n    return 0.5")  # the source misses it too
    run = project.run_cells("am68a", stages=["quantize"])
    assert (run.status, run.result("quantize")["layer_analysis"]) == (1, None)
    assert "tune" not in run.output


@pytest.mark.parametrize(("weak", "cause"), [(False, None), (True, "stem")])
def test_rows_in_another_order_are_no_layers_fault(project, weak, cause):
    planted.top_rows(project, "net", weak)
    run = project.run_cells("am68a", stages=["quantize"])
    assert (run.status, run.result("quantize")["first_bad_layer"]) == (1, cause)
    assert ("rows-reordered" in run.codes("quantize")) == (not weak)
    assert ("dB before topk" if weak else '`outputs: ["boxes", "scores"]`') in run.output


def test_a_large_model_is_tried_on_the_failed_samples_and_some_others(project, monkeypatch):
    monkeypatch.setattr(explaining, "_MOST_TRIAL_SAMPLES", 10)
    planted.late_outlier(project, "net")
    result = project.run_cells("am68a", stages=["quantize"]).result("quantize")
    tried = result["layer_analysis"]["widening"]
    assert 8 <= tried["samples"] <= 10
    assert tried["sqnr_db_before"] < result["metrics"]["sqnr_db"]


def test_a_hint_is_a_command_that_selects_the_cell(project, monkeypatch):
    monkeypatch.chdir(project.root)
    planted.chain(project, "net", weak=3, more="variants: {a: {}, b: {}}").rename("my net.npu.yaml")
    with project.session("630,720", ["builtin"]) as session:
        cell = session.cells(project.root / "my net.npu.yaml")[-1]
        hint = session.run(cell, "quantize", explain=0).errors[0].hint
    command = "pytest-npu tune 'my net.npu.yaml' --target kl720 --toolchain builtin --variant b"
    assert f"`{command}`" in hint
    assert main([*shlex.split(command)[1:], "--time-limit=0.001"]) == 1  # bad usage is 2


def test_the_command_accuses_nothing_in_a_healthy_model(project, monkeypatch, capsys):
    monkeypatch.chdir(project.root)
    planted.chain(project, "net", weak=None)
    assert main(["layers", "net.npu.yaml", "--target=am68a", "--json=out.json"]) == 0
    assert "no layer is named as a cause" in capsys.readouterr().out
    result = json.loads((project.root / "out.json").read_text())
    layers = result["layer_analysis"]["layers"]
    assert result["first_bad_layer"] is None
    assert [layer["name"] for layer in layers] == ["x", *(f"conv{i}" for i in range(6))]
    # A fused Relu's clipping is neither noise nor saturation.
    assert all(layer["own_sqnr_db"] > 35 and layer["saturated"] < 0.001 for layer in layers)


def test_an_ambiguous_cell_is_bad_usage(project, capsys):
    case = project.add_case("targets: [630, 720]")
    assert main(["layers", str(case)]) == 2
    assert "kl630-builtin-default, kl720-builtin-default" in capsys.readouterr().err


def test_a_case_has_its_own_projects_settings_from_wherever_it_is_named(
    project, monkeypatch, capsys
):
    project.write("npu.yaml", "targets: [630, 720]")
    project.write("cases/net.npu.yaml", "model: m.onnx\nevaluation: x.npy")
    monkeypatch.chdir(project.write("cases/other/pytest.ini", "[pytest]").parent)
    assert main(["layers", "../net.npu.yaml"]) == 2
    assert "kl630-builtin-default, kl720-builtin-default" in capsys.readouterr().err


def test_a_detector_with_one_more_box_meets_its_budget(project):
    limits = "thresholds: {quantize: {min_sqnr_db: null, min_retained: {count: 0.9}}}"
    nodes = [
        planted.node("Conv", "x w", "scores"),
        planted.node("Greater", "scores threshold", "is_object"),
        planted.node("NonZero", "is_object", "places"),
    ]
    case = planted.save(project, "net", nodes, {"w": planted.weights(1), "threshold": 0.5}, limits)
    scoring = "evaluation: {data: test.npy, metrics: {count: m.py:count}}"
    case.write_text(case.read_text().replace("evaluation: test.npy", scoring))
    project.write("m.py", "def count(outputs):\n    return outputs['places'].shape[1]")
    run = project.run_cells("am68a", stages=["quantize"])
    assert run.outcomes() == {"quantize": "passed"}
    assert "row-count" in run.codes("quantize")


@pytest.mark.parametrize(("loss_db", "cause"), [(2, None), (15, "conv3")])
def test_a_small_regression_names_no_layer(project, loss_db, cause):
    case = planted.chain(project, "net", 3, "thresholds: {quantize: {min_sqnr_db: -10}}")
    good = Result(**project.run_cells("am68a", stages=["quantize"]).result("quantize"))
    good.metrics["sqnr_db"] += loss_db
    update_baselines([good], {"net": case})
    run = project.run_cells("am68a", stages=["quantize"])
    assert "baseline-regressed" in run.codes("quantize")
    assert run.result("quantize")["first_bad_layer"] == cause


def test_a_regression_of_the_source_is_no_layers_fault(project):
    case = project.add_case("thresholds: {quantize: {max_drop: {top1: 0.5}}}")
    good = Result(**project.run_cells("am68a", stages=["quantize"]).result("quantize"))
    good.metrics["top1"] += 0.2
    good.metrics["top1_reference"] += 0.2
    update_baselines([good], {"net": case})
    run = project.run_cells("am68a", stages=["quantize"])
    assert "baseline-regressed" in run.codes("quantize")
    assert run.result("quantize")["layer_analysis"] is None


def test_a_concat_is_blamed_for_the_scale_that_it_gives_its_input(project):
    nodes = [
        planted.node("Conv", "x large", "boxes"),
        planted.node("Conv", "x small", "logits"),
        planted.node("Sigmoid", "logits", "scores"),
        planted.node("Concat", "boxes scores", "joined", axis=1),
    ]
    constants = {"large": planted.weights(1) * 500, "small": planted.weights(2)}
    planted.save(project, "net", nodes, constants, "")
    run = project.run_cells("am68a", stages=["quantize"])
    assert run.result("quantize")["layer_analysis"]["suspects"] == ["joined", "scores"]
    assert "share one scale, which is too coarse for scores" in run.output


def test_an_output_that_barely_varies_in_the_source_blames_no_layer(project):
    nodes = [planted.node("Conv", "x w bias", "logits"), planted.node("Sigmoid", "logits", "y")]
    weights = planted.weights(1) * 1e-5
    planted.save(project, "net", nodes, {"w": weights, "bias": [1.0] * len(weights)}, "")
    run = project.run_cells("am68a", stages=["quantize"])
    assert "output-constant" in run.codes("quantize")
    assert run.result("quantize")["first_bad_layer"] is None


def test_swapped_outputs_are_no_layers_fault(project):
    nodes = [planted.node("Conv", "x w", "a"), planted.node("Sigmoid", "a", "b")]
    more = "options: {faulty: {fault: swapped, stage: convert}}"
    planted.save(project, "net", nodes, {"w": planted.weights(2)}, more, outputs=["a", "b"])
    run = project.use_stand_ins().pytest("--npu-target=630", "--npu-toolchain=faulty", "-mconvert")
    assert "output-order" in run.codes("convert")
    assert run.result("convert")["first_bad_layer"] is None
    assert "the outputs are in another order" in run.output
