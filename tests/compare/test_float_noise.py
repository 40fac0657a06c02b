import numpy as np
import pytest

from pytest_npu.compare.float_noise import is_source_rounding, may_be_float_noise
from tests.tools import planted
from tests.tools.planted import node


@pytest.mark.parametrize("ending", [[], [node("Mul", "p three", "y")]])
def test_a_detector_that_sees_nothing_converts_with_a_warning(project, ending):
    nodes = [
        node("Conv", "x w", "conv"),
        node("BatchNormalization", "conv gain offset mean variance", "norm"),
        node("Sigmoid", "norm", "p"),
        *ending,
    ]
    values = {"gain": 0.7, "offset": -14, "mean": 0.1, "variance": 1.3}
    constants = {name: np.full(4, value) for name, value in values.items()}
    planted.save(project, "net", nodes, constants | {"w": planted.weights(4, 0.5), "three": 3})
    run = project.run_cells("kl730", stages=["convert"])
    result = run.result("convert")
    assert result["metrics"]["sqnr_db"] < 80
    assert (result["outcome"], run.codes("convert")) == ("passed", {"output-unexercised"})


def test_an_output_that_is_small_by_its_unit_is_not_excused():
    def run(inputs):
        return {"y": inputs["x"] * np.float32(1e-7)}

    assert not is_source_rounding(run, [{"x": x} for x in planted.samples()], "y", error=1e-10)


@pytest.mark.parametrize(("error", "size"), [(1e-4, 1e-3), (1e-7, 0.5)])
def test_a_large_error_or_output_is_not_excused(error, size):
    assert may_be_float_noise({"sqnr_db": 60, "max_abs_error": 1e-7}, 1e-4)
    assert not may_be_float_noise({"sqnr_db": 60, "max_abs_error": error}, size)
