"""Old operators keep their old meanings, and new files are read."""

import numpy as np
import onnx
import pytest

from pytest_npu.errors import InputError
from tests.models.onnx_builder import (
    faithfully_converted,
    floats,
    ints,
    model_of,
    opened,
    operators,
    weights,
)
from tests.models.stages import assert_same_outputs, converted

CONSTANTS = {
    "up": floats(1, 1, 2, 2.5),
    "down": floats(1, 1, 0.6, 0.7),
    "up_and_down": floats(1, 1, 1.5, 0.7),
    "nothing": floats(),
    "sizes": ints(1, 4, 9, 13),
    "pads": ints(0, 0, 1, 2, 0, 0, 2, 1),
    "low": np.float32(-1),
    "slope": weights(4, 1, 1),
    "positive": weights(4, low=0.1),
    "three": ints(3),
    "one": ints(1),
}
OLD_FORMS = [
    (7, "Upsample <scales = [1.0, 1.0, 2.0, 3.0]> (x)"),
    (7, 'Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]> (x)'),
    (9, "Upsample (x, up)"),
    (9, 'Upsample <mode = "linear"> (x, up)'),
    (10, "Resize (x, up)"),
    (10, "Resize (x, down)"),
    (10, "Resize (x, up_and_down)"),
    (10, 'Resize <mode = "linear"> (x, up)'),
    (10, 'Resize <mode = "linear"> (x, down)'),
    (11, "Resize (x, nothing, up)"),
    (11, 'Resize <mode = "linear"> (x, nothing, nothing, sizes)'),
    (
        11,
        'Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">'
        "(x, nothing, nothing, sizes)",
    ),
    (7, "Pad <pads = [0, 0, 1, 2, 0, 0, 2, 1], value = 1.5> (x)"),
    (10, 'Pad <pads = [0, 0, 1, 2, 0, 0, 2, 1], mode = "reflect"> (x)'),
    (11, "Pad (x, pads, low)"),
    (7, "Clip <min = 0.0, max = 1.0> (x)"),
    (9, "Clip <max = 1.0> (x)"),
    (11, "Clip (x, low)"),
    (7, "Softmax (x)"),
    (11, "Softmax <axis = 2> (x)"),
    (12, "Softmax <axis = -1> (x)"),
    (11, "LogSoftmax (x)"),
    (11, "Hardmax (x)"),
    (7, "BatchNormalization <spatial = 1> (x, positive, positive, positive, positive)"),
    (7, "PRelu (x, slope)"),
    (7, "Dropout <ratio = 0.5> (x)"),
    (7, "AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)"),
    (9, "Slice <starts = [1, -5], ends = [3, 1000], axes = [1, 3]> (x)"),
    (10, "Slice (x, one, three, one)"),
    (9, "ReduceSum <axes = [2], keepdims = 0> (x)"),
    (9, "ReduceSum (x)"),
    (11, "Squeeze (x)"),
    (7, "Unsqueeze <axes = [0, 5]> (x)"),
]


@pytest.mark.parametrize(("opset", "call"), OLD_FORMS)
def test_old_operator_keeps_its_meaning_and_its_name(opset, call, tmp_path):
    graph = faithfully_converted(model_of(f"[mine] y = {call}", opset, **CONSTANTS), tmp_path)
    assert graph.opsets[""] == 13
    assert "mine" in [node.name for node in graph.nodes]


@pytest.mark.parametrize("opset", range(7, onnx.defs.onnx_opset_version() + 1))
def test_every_opset_is_read(opset, tmp_path):
    body = "a = Conv (x, w) b = Relu (a) c = GlobalAveragePool (b) y = Flatten (c)"
    model = model_of(body, opset, w=weights(5, 4, 3, 3))
    model.ir_version = onnx.IR_VERSION
    source = opened(model, tmp_path)
    assert_same_outputs(source, converted(source))


def test_operator_sets_that_no_node_uses_do_not_matter(tmp_path):
    model = model_of("y = Relu (x)")
    model.opset_import.add(domain="ai.onnx.ml", version=99)
    source = opened(model, tmp_path)
    assert_same_outputs(source, converted(source))


def test_the_long_name_of_the_standard_domain_is_read(tmp_path):
    model = model_of("a = Conv (x, w) y = Mul (a, low)", 11, w=weights(5, 4, 3, 3), **CONSTANTS)
    for entry in (*model.opset_import, *model.graph.node):
        entry.domain = "ai.onnx"
    source = opened(model, tmp_path)
    graph = converted(source)
    assert_same_outputs(source, graph)
    assert operators(graph) == ["Conv"]


@pytest.mark.parametrize(("opset", "message"), [(6, "export it again"), (99, "from opset 99")])
def test_an_opset_out_of_range_is_refused(opset, message, tmp_path):
    with pytest.raises(InputError, match=message):
        opened(model_of("y = Relu (x)", opset), tmp_path)
