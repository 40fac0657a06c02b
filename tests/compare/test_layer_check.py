"""Layers against our own arithmetic. The simulator is a stand-in, written with NumPy."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from pytest_npu.compare.layers.arithmetic import check_layers
from pytest_npu.models.graph import Graph
from pytest_npu.tensors import Encoding, Traced
from tests.models.onnx_builder import model_of, weights

INT8 = Encoding(0.125, 0, -128, 127)
W = weights(8, 8) * 3
NETWORK = """
    [first] a = MatMul(x, w)
    aq = QuantizeLinear(a, s, z)
    ad = DequantizeLinear(aq, s, z)
    [second] y = MatMul(ad, w)
"""


def graph_of(body=NETWORK):
    model = model_of(body, inputs="float[4,8] x", w=W, s=np.float32(INT8.scale), z=np.int8(0))
    return Graph.from_model(onnx.shape_inference.infer_shapes(model))


def simulated(error=0, seed=0):
    """A sample and its trace. `error` is added to the codes of the first layer."""
    x = np.random.default_rng(seed).uniform(-1, 1, (4, 8)).astype(np.float32)
    a = Traced("a", None, INT8.encode(x @ W) + error, INT8)
    return {"x": x}, [a, Traced("y", None, INT8.encode(a.real @ W), INT8)]


def test_rounding_is_measured_but_not_named_nor_passed_on():
    check = check_layers(graph_of(), [simulated(error=1)])
    assert (check.layers, check.max_lsb, check.mismatches, check.unchecked) == (2, 1, [], {})


@pytest.mark.parametrize(("lsb", "clearly_wrong"), [(4, []), (5, ["a"])])
def test_a_fault_in_one_sample_is_blamed_on_its_own_layer_alone(lsb, clearly_wrong):
    error = np.zeros((4, 8), int)
    error[1, 2] = lsb
    check = check_layers(graph_of(), [simulated(), simulated(error, 1), simulated(seed=2)])
    (layer,) = check.mismatches
    assert (layer.layer, layer.operator, layer.count, layer.max_lsb) == ("first", "MatMul", 1, lsb)
    assert (check.samples, check.max_lsb, check.clearly_wrong) == (3, lsb, clearly_wrong)


def test_a_layer_whose_input_is_not_traced_is_not_blamed():
    inputs, (_, y) = simulated(error=1)
    check = check_layers(graph_of(), [(inputs, [y])])
    assert (check.layers, check.max_lsb) == (0, None)
    assert check.unchecked == {
        "first": "its result is not traced",
        "second": "its input is not traced",
    }


def test_a_quantized_layer_without_a_scale_is_not_taken_for_a_float_one():
    inputs, (a, y) = simulated()
    check = check_layers(graph_of(), [(inputs, [Traced("a", a.real), y])])
    assert (check.layers, check.unchecked) == (1, {"first": "its scale is not known"})


def test_an_operator_of_the_vendors_own_is_left_out_and_the_rest_is_checked():
    graph = graph_of()
    graph.nodes[0].op_type = "exMatMul"
    check = check_layers(graph, [simulated(error=9)])
    assert (check.layers, check.mismatches, list(check.unchecked)) == (1, [], ["first"])


@pytest.mark.parametrize("fault", [None, 0.0, 1e30, np.inf, np.nan])
def test_a_float_layer_is_measured_in_steps_of_float16(fault):
    inputs, _ = simulated()
    values = (inputs["x"] @ W).astype(np.float16).astype(np.float32)
    if fault is not None:
        values.flat[np.abs(values).argmax()] = fault
    check = check_layers(graph_of("y = MatMul(x, w)"), [(inputs, [Traced("y", values)])])
    assert check.clearly_wrong == ([] if fault is None else ["y"])
    assert (check.max_lsb <= 1) == (fault is None)


def test_a_result_beyond_the_range_must_saturate():
    inputs, (a, y) = simulated()
    assert np.abs(a.real @ W).max() > INT8.real_range[1]
    wrapped = np.rint(a.real @ W / INT8.scale).astype(np.int64).astype(np.int8)
    assert check_layers(graph_of(), [(inputs, [a, y])]).max_lsb <= 1
    assert check_layers(graph_of(), [(inputs, [a, replace(y, codes=wrapped)])]).max_lsb > 200


@pytest.mark.parametrize(
    ("codes", "zero_point", "wrong"),
    [([-120, 120, 3], 0, 0), ([-120, 120, 30], 0, 1), ([-20, 20, 3], 0, 2), ([-9, 80, 3], -128, 1)],
)
def test_a_concat_may_skip_the_clip_of_an_input_unless_that_is_a_relu(codes, zero_point, wrong):
    body = "a = Neg(x) y = Concat <axis = 0> (a)"
    graph = Graph.from_model(onnx.shape_inference.infer_shapes(model_of(body, 13, "float[3] x")))
    narrow = Encoding(INT8.scale / 4, zero_point, -128, 127)
    x = np.float32([100, -100, -3 * INT8.scale])
    trace = [Traced("a", None, narrow.encode(-x), narrow), Traced("y", None, np.array(codes), INT8)]
    check = check_layers(graph, [({"x": x}, trace)])
    assert sum(layer.count for layer in check.mismatches) == wrong


@pytest.mark.parametrize(("real", "wrong"), [(4, []), (6, []), (12, ["y"])])
def test_a_concat_may_not_skip_a_relu6_that_the_quantizer_folded(real, wrong):
    bounds = {"low": np.float32(0), "high": np.float32(6)}
    source, graph = (
        Graph.from_model(onnx.shape_inference.infer_shapes(model))
        for model in (
            model_of(f"a = {first} y = Concat <axis = 0> (a)", 13, "float[1] x", **bounds)
            for first in ("Clip(x, low, high)", "Abs(x)")
        )
    )
    narrow, x = Encoding(4 / 255, -128, -128, 127), np.float32([12])
    trace = [
        Traced("a", None, narrow.encode(x), narrow),
        Traced("y", None, INT8.encode(np.float32([real])), INT8),
    ]
    assert check_layers(graph, [({"x": x}, trace)], source).clearly_wrong == wrong


def test_a_recurrent_layer_is_not_checked():
    body = "[cell] y = RNN <hidden_size = 8> (x, w, w)"
    model = onnx.shape_inference.infer_shapes(model_of(body, 13, "float[2,1,8] x", w=W[None]))
    trace = [Traced("y", np.zeros((2, 1, 1, 8), np.float32))]
    check = check_layers(Graph.from_model(model), [({"x": weights(2, 1, 8)}, trace)])
    assert (check.layers, check.unchecked) == (0, {"cell": "its state is not traced"})


def test_the_rounding_of_an_untraced_conversion_to_8_bits_is_not_blamed_on_the_next_layer():
    body = """
        [first] a = MatMul(x, w)
        a16 = QuantizeLinear(a, fine, z16)
        wide = DequantizeLinear(a16, fine, z16)
        a8 = QuantizeLinear(wide, s, z)
        narrow = DequantizeLinear(a8, s, z)
        [second] y = MatMul(narrow, w)
    """
    fine = Encoding(2**-10, 0, -(2**15), 2**15 - 1)
    scales = {"s": np.float32(INT8.scale), "fine": np.float32(fine.scale)}
    model = model_of(body, 21, "float[4,8] x", w=W, z=np.int8(0), z16=np.int16(0), **scales)
    model.ir_version = 10
    inputs, (_, y) = simulated(error=1)
    trace = [Traced("a", None, fine.encode(inputs["x"] @ W), fine), y]
    graph = Graph.from_model(onnx.shape_inference.infer_shapes(model))
    check = check_layers(graph, [(inputs, trace)])
    assert (check.mismatches, check.unchecked) == ([], {"second": "its 8-bit input is not traced"})
