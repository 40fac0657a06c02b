import numpy as np
import pytest

from pytest_npu.errors import InputError
from pytest_npu.models.older_opsets import lower_opset
from tests.models.onnx_builder import floats, ints, model_of, opened
from tests.models.stages import noise, run


@pytest.mark.parametrize(
    ("opset", "body", "constants"),
    [
        (13, "y = Softmax<axis=1>(x)", {}),
        (13, "y = Softmax(x)", {}),
        (
            13,
            "a = Unsqueeze(x, k) b, c = Split<axis=2>(a, n) y = ReduceSum(c, k)",
            {"k": ints(1), "n": ints(1, 3)},
        ),
        (13, 'y = Resize<mode="linear">(x, , s)', {"s": floats(1, 1, 2, 2)}),
        (18, "y = ReduceMean(x, k)", {"k": ints(2, 3)}),
        (19, "y = Reshape<allowzero=0>(x, s)", {"s": ints(1, -1)}),
    ],
)
def test_the_lowered_graph_computes_the_same(tmp_path, opset, body, constants):
    source = opened(model_of(body, opset, **constants), tmp_path)
    graph, sample = source.graph(), noise(source)
    lower_opset(graph, 11)
    assert graph.opsets[""] == 11
    np.testing.assert_allclose(run(graph, sample)["y"], source.run(sample)["y"], 1e-5, 1e-6)


def test_an_operator_that_is_too_new_is_named(tmp_path):
    graph = opened(model_of("y = HardSwish(x)", 14), tmp_path).graph()
    with pytest.raises(InputError, match=r"opsets up to 11.*HardSwish"):
        lower_opset(graph, 11)
