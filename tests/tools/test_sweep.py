from contextlib import chdir

import numpy as np
import onnx
import pytest
import yaml

from pytest_npu.cli import main
from pytest_npu.models.files import open_model
from pytest_npu.models.graph import set_attribute
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.tools.sweep import plan_sweep, writing
from pytest_npu.tools.sweep.operators import all_configs


def sweep(folder, target, *operators):
    plan = plan_sweep(Matrix(folder, [target]), None, operators, folder)
    return plan, writing.write_sweep(plan).model_dump()


def first_sample(folder, case):
    files = case["evaluation"]["data"]
    return {name: np.load(folder / file)[:1] for name, file in files.items()}


@pytest.mark.parametrize(
    ("target", "precisions"),
    [("tflm", ["int8"]), ("htp-v73", ["int8", "int16"]), ("sm8650", ["int8", "int16", "fp16"])],
)
def test_the_precisions_are_those_that_the_toolchain_takes(project, target, precisions):
    plan = plan_sweep(Matrix(project.root, [target]), None, ["relu"], project.root)
    assert (plan.precisions, plan.operators) == (precisions, ["Relu"])


def test_builtin_passes_and_forms_for_the_cpu_are_left_out(project):
    _, written = sweep(project.root, "am68a", "AveragePool")
    assert "AveragePool_k5_s1_p0" in written["on_cpu"]
    assert len(list(project.root.glob("*.npu.yaml"))) == len(written["cases"]) > 5
    run = project.run_cells("am68a", cases="am68a_AveragePool_k3_s2_p1_exclude_pad")
    assert [result["outcome"] for result in run.results] == ["passed"] * 6, run.output
    assert not any(result["findings"] for result in run.results)


def test_the_loosest_budget_catches_a_pool_that_counts_its_padding(project):
    sweep(project.root, "kl630", "AveragePool")
    text = (project.root / "kl630_AveragePool_k3_s2_p1_exclude_pad.npu.yaml").read_text()
    case = yaml.safe_load(text)
    model = onnx.load(project.root / case["model"])
    set_attribute(model.graph.node[0], "count_include_pad", 1)
    onnx.save(model, project.root / "wrong.onnx")
    right, wrong = (
        open_model(project.root / name, {}, None).run(first_sample(project.root, case))["y"]
        for name in (case["model"], "wrong.onnx")
    )
    limits = case["variants"]["int8"]["thresholds"]["quantize"]
    assert np.abs(wrong - right).max() > 2 * limits["max_abs_error"]


def test_every_form_runs_and_its_tflite_form_computes_the_same(tmp_path):
    twins = 0
    for form in all_configs():
        graph = writing._graph(form)
        (tmp_path / "m.onnx").write_bytes(graph.to_model().SerializeToString())
        sample = {
            name: writing._samples("evaluation", name, form.shape)[:1] for name in form.inputs
        }
        expected = open_model(tmp_path / "m.onnx", {}, None).run(sample)["y"]
        if model := writing._serialized(form, graph, "tflite"):
            (tmp_path / "m.tflite").write_bytes(model)
            last = {name: np.moveaxis(value, 1, -1) for name, value in sample.items()}
            found = np.moveaxis(open_model(tmp_path / "m.tflite", {}, None).run(last)["y"], -1, 1)
            assert found.shape == expected.shape, form.name
            is_shifted = any(form.attributes.get("pads", [])) and form.attributes["strides"][0] > 1
            if not is_shifted:  # as SAME is, at a stride of 2
                np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=form.name)
                twins += 1
    assert twins > 40
    assert len({form.name for form in all_configs()}) == len(all_configs())


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--target", "630", "--op", "AvgPool", "--out", "new"], "did you mean 'AveragePool'?"),
        (["--target", "kl*", "--out", "new"], "a sweep is for one target"),
        (["--target", "630", "--toolchain", "qnn", "--out", "new"], "not served by qnn"),
        (["--target", "630", "--out", "."], "is not an empty folder"),
    ],
)
def test_bad_usage_writes_nothing(project, capsys, arguments, said):
    with chdir(project.root):
        assert main(["sweep", *arguments]) == 2
    assert said in capsys.readouterr().err
    assert [file.name for file in project.root.iterdir()] == ["pytest.ini"]
