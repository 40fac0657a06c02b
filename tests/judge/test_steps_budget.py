import numpy as np
import pytest

from pytest_npu.compare.exactness import ExactComparison
from pytest_npu.judge.verdict import judge
from pytest_npu.models.graph import Graph
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.results import Measurement
from pytest_npu.tensors import Encoding, Traced
from tests.project import CASE


def test_a_budget_in_steps_does_not_excuse_an_output_that_has_none(project):
    case = project.write("a.npu.yaml", CASE + "thresholds: {compile: {max_lsb: 1}}")
    (cell,) = Matrix(project.root, ["630"]).cells(case)
    outputs = {"codes": {"mismatches": 3, "max_lsb": 1}, "floats": {"mismatches": 5}}
    measured = Measurement(compared=["a", "b"], samples=1, evidence="independent", outputs=outputs)
    (finding,) = judge("compile", measured, cell.threshold_sources, "")[1]
    assert finding.code == "bit-mismatch"
    assert "5 values of output 'floats' differ" in finding.message


@pytest.mark.parametrize(("error", "codes"), [(0, []), (100, ["bit-mismatch"])])
def test_nor_an_inner_layer_that_has_none(project, error, codes):
    case = project.write("a.npu.yaml", CASE + "thresholds: {device: {max_lsb: 1}}")
    (cell,) = Matrix(project.root, ["630"]).cells(case)
    values, encoding = np.float32([1, 2, 3]), Encoding(1.0, 0, -128, 127)
    coded, output = (Traced(name, None, np.int32(values), encoding) for name in ("coded", "y"))
    comparison = ExactComparison(("emulator", "board"), lambda: Graph([], {}, [], [], {}))
    comparison.add_outputs("sample", [output], {"y": output})
    found = {"coded": coded, "real": Traced("real", values + error)}
    comparison.add_layers([coded, Traced("real", values)], found)
    assert [
        f.code for f in judge("device", comparison.measurement(), cell.threshold_sources, "")[1]
    ] == codes
