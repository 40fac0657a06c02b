from pytest_npu.judge.verdict import judge
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.results import Measurement
from tests.project import CASE


def test_a_budget_in_steps_does_not_excuse_an_output_that_has_none(project):
    case = project.write("a.npu.yaml", CASE + "thresholds: {compile: {max_lsb: 1}}")
    (cell,) = Matrix(project.root, ["630"]).cells(case)
    outputs = {"codes": {"mismatches": 3, "max_lsb": 1}, "floats": {"mismatches": 5}}
    measured = Measurement(compared=["a", "b"], samples=1, evidence="independent", outputs=outputs)
    (finding,) = judge("compile", measured, cell.layers, "")[1]
    assert finding.code == "bit-mismatch"
    assert "5 values of output 'floats' differ" in finding.message
