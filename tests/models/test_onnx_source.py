"""ONNX files as exporters write them."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from pytest_npu.errors import InputError
from pytest_npu.models import onnx_rewriting
from pytest_npu.models.runtime import OrtSession
from tests.models.onnx_builder import (
    faithfully_converted,
    floats,
    ints,
    model_of,
    opened,
    operators,
    weights,
)
from tests.models.stages import assert_same_outputs, converted, noise, quantized, run

KERNEL = weights(5, 4, 3, 3)


def left_in_float(model, folder):
    source = opened(model, folder)
    return set(quantized(source, "tflm", [noise(source)]).cpu_nodes)


def test_weights_in_constant_nodes(tmp_path):
    model = model_of("s = Constant <value_ints = [1, -1]> () a = Conv (x, w) y = Reshape (a, s)")
    constant = helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(KERNEL))
    model.graph.node.insert(0, constant)
    assert operators(faithfully_converted(model, tmp_path)) == ["Conv", "Reshape"]


def test_weights_listed_as_inputs_are_not_inputs(tmp_path):
    model = model_of("y = Conv (x, w)", 7, "float[5,4,3,3] w, float[1,4,6,8] x", w=KERNEL)
    model.ir_version = 3
    assert faithfully_converted(model, tmp_path).inputs == ["x"]


def test_nodes_out_of_order(tmp_path):
    model = model_of("y = Relu (a) a = Conv (x, w)", w=KERNEL)
    assert operators(faithfully_converted(model, tmp_path)) == ["Conv", "Relu"]


def test_unnamed_and_twice_named_nodes_get_names_of_their_own(tmp_path):
    model = model_of("a = Relu (x) [a] b = Neg (a) [a] c = Abs (b) y = Exp (c)")
    source = opened(model, tmp_path)
    names = [node.name for node in converted(source).nodes]
    assert names == source.node_names == ["a_2", "a", "a_3", "y"]


def test_arithmetic_on_shapes_is_folded_once_the_batch_is_1(tmp_path):
    body = """s = Shape (x) n = Gather (s, zero) t = Concat <axis = 0> (n, rest)
              y = Reshape (x, t)"""
    model = model_of(body, 11, "float[N,4,6,8] x", zero=ints(0), rest=ints(-1))
    graph = faithfully_converted(model, tmp_path)
    assert (operators(graph), graph.shape("y")) == (["Reshape"], (1, 192))


@pytest.mark.parametrize("declared", ["float[N,4,H,W] x", "float[-1,4,-1,-1] x", "float[] x"])
def test_other_dynamic_sizes_must_be_given(declared, tmp_path):
    model = model_of("y = Conv (x, w)", inputs=declared, w=KERNEL)
    with pytest.raises(InputError, match=r"input_shapes: \{x: "):
        opened(model, tmp_path)
    graph = faithfully_converted(model, tmp_path, {"x": [1, 4, 9, 7]})
    assert graph.shape("y") == (1, 5, 7, 5)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"X": [1, 4, 6, 8]}, "did you mean 'x'"),
        ({"x": [4, 6, 8]}, "does not fit"),
        ({"x": [1, 3, 6, 8]}, "onnxruntime cannot run it"),
    ],
)
def test_wrong_input_shapes_are_refused(shapes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        opened(model_of("y = Conv (x, w)", w=KERNEL), tmp_path, shapes).graph()


def test_several_inputs_and_outputs_of_several_types(tmp_path):
    body = """a = Cast <to = 1> (pixels) e = Gather (table, tokens) y = Add (a, e)
              best = ArgMax <axis = 2> (y)"""
    inputs = "uint8[1,3,4] pixels, int64[1,3] tokens, float[2] unused"
    model = model_of(body, 13, inputs, "y, best", table=weights(3, 4))
    source = opened(model, tmp_path)
    assert {p.name: p.dtype for p in source.inputs} == {"pixels": "uint8", "tokens": "int64"}
    assert_same_outputs(source, converted(source))


def test_outputs_that_are_inputs_constants_or_listed_twice(tmp_path):
    model = model_of("y = Relu (x) s = Shape (x)", outputs="y, x, s, w, y", w=KERNEL)
    source = opened(model, tmp_path)
    assert source.outputs == ["y", "x", "s", "w"]
    assert_same_outputs(source, converted(source))


def test_shapes_that_depend_on_the_data_are_not_frozen(tmp_path):
    body = "[relu] a = Relu (x) [find] b = NonZero (a) [size] y = Shape (b)"
    assert "b" not in faithfully_converted(model_of(body), tmp_path).types
    assert left_in_float(model_of(body), tmp_path) == {"find", "size"}


def test_a_branch_on_a_shape_is_replaced_by_the_side_taken(tmp_path):
    """PyTorch writes `squeeze` this way when a size is dynamic."""
    body = """s = Shape (x) n = Gather (s, zero) single = Equal (n, one)
              b = If (single) <
                  then_branch = t () => (float[] r) { k = Constant <value_ints = [0]> ()
                                                      r = Squeeze (x, k) },
                  else_branch = e () => (float[] r) { r = Identity (x) }>
              y = Relu (b)"""
    model = model_of(body, inputs="float[N,4,6] x", zero=ints(0), one=ints(1))
    assert operators(faithfully_converted(model, tmp_path)) == ["Squeeze", "Relu"]


def test_a_branch_on_the_data_is_kept(tmp_path):
    body = """a = Identity (x) m = ReduceMin <keepdims = 0> (x) c = Less (m, zero)
              y = If (c) <then_branch = t () => (float[] r) { r = Neg (a) },
                          else_branch = e () => (float[] s) { s = Abs (a) }>"""
    model = model_of(body, zero=np.float32(0))
    assert "If" in operators(faithfully_converted(model, tmp_path))


@pytest.mark.parametrize(
    "split",
    ["SplitToSequence <axis = 1> (x, sizes)", "SplitToSequence <axis = 1, keepdims = 0> (x)"],
)
def test_layers_behind_a_sequence_are_not_left_in_float(split, tmp_path):
    """PyTorch writes `chunk` and `unbind` this way."""
    body = f"s = {split} a = SequenceAt (s, first) b = SequenceAt (s, last) y = Add (a, b)"
    model = model_of(body, sizes=np.int64(2), first=np.int64(0), last=np.int64(-1))
    assert "Add" in operators(faithfully_converted(model, tmp_path))
    assert left_in_float(model, tmp_path) == set()


def test_local_functions_are_inlined(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17, "local": 1]>
        g (float[1,4] x) => (float[1,4] y) { y = local.Swish (x) }
        <domain: "local", opset_import: ["": 17]>
        Swish (a) => (b) { s = Sigmoid (a) b = Mul (a, s) }""")
    assert operators(faithfully_converted(model, tmp_path)) == ["Sigmoid", "Mul"]


@pytest.mark.parametrize("ends", ["float", "float16"])
def test_float16_models_are_computed_in_float32(ends, tmp_path):
    body = f"""h = Cast <to = 10> (x) a = Conv (h, w) s = Shape (a)
               k = ConstantOfShape <value = float16[1] {{15360}}> (s) b = Add (a, k)
               y = Cast <to = {10 if ends == "float16" else 1}> (b)"""
    model = model_of(body, inputs=f"{ends}[1,4,6,8] x", w=KERNEL.astype(np.float16))
    source = opened(model, tmp_path)
    sample = noise(source)
    in_float16 = OrtSession(model).run({"x": sample["x"].astype("f4" if ends == "float" else "f2")})
    np.testing.assert_allclose(source.run(sample)["y"], in_float16["y"], atol=0.02)
    assert_same_outputs(source, converted(source))
    assert operators(converted(source)) == ["Conv", "Add"]
    assert left_in_float(model, tmp_path) == set()


def test_a_cut_leaves_out_what_cannot_be_run(tmp_path):
    body = "a = Conv (x, w) b = Relu (a) y = vendor.Decode (b, anchors)"
    model = model_of(body, inputs="float[1,4,6,8] x, float[N,M] anchors", w=KERNEL)
    model.opset_import.add(domain="vendor", version=1)
    with pytest.raises(InputError, match="Decode"):
        opened(model, tmp_path, {"anchors": [1, 2]}).graph()
    source = opened(model, tmp_path, outputs=["b", "a"])
    graph, sample = converted(source), noise(source)
    assert (graph.inputs, graph.outputs) == (["x"], ["b", "a"])
    outputs = run(graph, sample)
    assert outputs["a"].min() < 0
    np.testing.assert_array_equal(outputs["b"], np.maximum(outputs["a"], 0))


@pytest.mark.parametrize(
    ("outputs", "message"),
    [(["featurs"], "did you mean 'features'"), (["y", "y"], "twice"), (["x"], "computes no")],
)
def test_a_wrong_cut_is_refused(outputs, message, tmp_path):
    model = model_of("features = Relu (x) y = Mul (features, k)", k=floats(2))
    with pytest.raises(InputError, match=message):
        opened(model, tmp_path, outputs=outputs)


def test_a_cut_by_the_name_of_a_node_points_to_its_result(tmp_path):
    with pytest.raises(InputError, match="'head' is a node; its result is 'a'"):
        opened(model_of("[head] a = Relu (x) y = Neg (a)"), tmp_path, outputs=["head"])


def with_functions():
    return onnx.parser.parse_model(
        """
        <ir_version: 10, opset_import: ["": 17, "local": 1]>
        g (float[1,8] x) => (float[1,8] y, float[1,8] z, float[1,8] nested) {
            y = local.Block (x)
            z = local.Block <slope = 0.25> (x)
            nested = local.Outer (x)
        }
        <domain: "local", opset_import: ["": 17]>
        Block <slope: float = 0.5> (a) => (r) { r = LeakyRelu <alpha: float = @slope> (a) }
        <domain: "local", opset_import: ["": 17, "local": 1]>
        Outer (a) => (r) { r = local.Block (a) }
        """
    )


def test_a_functions_default_attribute_is_kept(tmp_path):
    source, sample = opened(with_functions(), tmp_path), {"x": -np.ones((1, 8), np.float32)}
    for outputs in source.run(sample), run(converted(source), sample):
        assert [value[0, 0] for value in outputs.values()] == [-0.5, -0.25, -0.5]


@pytest.mark.parametrize("outputs", [None, ["y"]])
def test_a_fault_in_our_rewrites_does_not_reach_the_source(tmp_path, monkeypatch, outputs):
    monkeypatch.setattr(onnx_rewriting, "_pass_default_attributes", lambda model: None)
    source = opened(with_functions(), tmp_path, {"x": [2, 8]}, outputs)
    sample = {"x": -np.ones((2, 8), np.float32)}
    assert source.run(sample)["y"][1, 0] == -0.5 != run(converted(source), sample)["y"][1, 0]


@pytest.mark.parametrize(
    ("body", "rounds"),
    [
        ("y = Mul (x, w)", False),
        ("q = QuantizeLinear (w, s) d = DequantizeLinear (q, s) y = Mul (x, d)", False),
        ("q = QuantizeLinear (x, s) d = DequantizeLinear (q, s) y = Mul (d, w)", True),
        ("q, t, z = DynamicQuantizeLinear (x) y = DequantizeLinear (q, t, z)", True),
    ],
)
def test_quantized_weights_alone_round_no_activation(tmp_path, body, rounds):
    model = model_of(body, w=weights(8), s=np.float32(0.1))
    assert opened(model, tmp_path).rounds_activations() == rounds
