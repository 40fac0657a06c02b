import json

import pytest

from pytest_npu.cli import main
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


def test_the_command_accuses_nothing_in_a_healthy_model(project, monkeypatch, capsys):
    monkeypatch.chdir(project.root)
    planted.chain(project, "net", weak=None)
    assert main(["layers", "net.npu.yaml", "--target=am68a", "--json=out.json"]) == 0
    assert "no layer is accused" in capsys.readouterr().out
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
