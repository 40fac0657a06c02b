import onnx
import pytest
from onnx import helper

from pytest_npu.cli import main
from pytest_npu.models.graph import Graph, TensorType


@pytest.fixture
def pool(project, monkeypatch):
    monkeypatch.chdir(project.root)
    node = helper.make_node("GlobalAveragePool", ["x"], ["y"], "squeeze")
    graph = Graph([node], {}, ["x"], ["y"], {"": 13}, {"x": TensorType("float32", (1, 4, 64, 128))})
    onnx.save(graph.to_model(), "pool.onnx")


def test_a_limit_is_called_inferred_and_comes_with_its_cure(pool, capsys):
    assert main(["check", "pool.onnx", "--target=630,730"]) == 0
    kl630, _, kl730 = capsys.readouterr().out.partition("kl730: ")
    for text in ("warning: [memory-fit] at 'squeeze'", "262176 bytes", "inferred", "all int8"):
        assert text in kl630
    assert "warning" not in kl730


def test_errors_follow_the_projects_thresholds(pool, project, capsys):
    project.write("thresholds.yaml", "defaults: {findings: {memory-fit: error}}")
    assert main(["check", "pool.onnx", "--target=630,am68a"]) == 1
    said = capsys.readouterr().out
    assert "error: [memory-fit]" in said
    assert "error: [no-offload]" in said


def test_a_missing_model(pool, capsys):
    assert main(["check", "absent.onnx", "--target=630"]) == 2
    assert "absent.onnx: cannot be read" in capsys.readouterr().err
