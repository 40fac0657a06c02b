import numpy as np
import pytest

from tests.models.onnx_builder import faithfully_converted, floats, model_of, operators, weights


def norm(channels):
    rng = np.random.default_rng(channels)
    names = ("scale", "shift", "mean", "variance")
    values = rng.uniform([[-1], [-1], [-1], [0.01]], 1, (4, channels)).astype(np.float32)
    return dict(zip(names, values, strict=True))


NORM = "BatchNormalization <epsilon = 0.01> (a, scale, shift, mean, variance)"
MAP, ROWS = "float[1,4,6,8] x", "float[2,4] x"


@pytest.mark.parametrize(
    ("layer", "inputs", "shape"),
    [
        ("Conv (x, w)", MAP, (6, 4, 3, 3)),
        ("Conv <group = 2> (x, w, bias)", MAP, (6, 2, 3, 3)),
        ("Conv (x, w, bias)", "float[1,4,9] x", (6, 4, 3)),
        ("ConvTranspose <group = 2, strides = [2, 2]> (x, w, bias)", MAP, (4, 3, 3, 3)),
        ("Gemm <alpha = 0.5, beta = 2.0> (x, w, bias)", ROWS, (4, 6)),
        ("Gemm <transB = 1> (x, w)", ROWS, (6, 4)),
        ("MatMul (x, w)", ROWS, (4, 6)),
    ],
)
def test_batch_normalization_folds_and_names_survive(layer, inputs, shape, tmp_path):
    body = f"[layer] a = {layer} [norm] b = {NORM} [relu] y = Relu (b)"
    model = model_of(body, inputs=inputs, w=weights(*shape), bias=weights(6), **norm(6))
    graph = faithfully_converted(model, tmp_path)
    assert [(node.name, *node.output) for node in graph.nodes] == [("layer", "b"), ("relu", "y")]
    assert graph.folded == {"layer": ["norm"]}


def test_a_chain_of_arithmetic_by_channel_folds(tmp_path):
    body = "a = Conv (x, w) b = Add (k, a) c = Sub (k, b) d = Div (c, k) y = Mul (d, two)"
    model = model_of(body, w=weights(6, 4, 1, 1), k=weights(6, 1, 1, low=0.2), two=floats(2))
    assert operators(faithfully_converted(model, tmp_path)) == ["Conv"]


def test_shared_weights_are_folded_apart(tmp_path):
    body = f"a = Conv (x, w) b = {NORM} c = Conv (x, w) y = Add (b, c)"
    model = model_of(body, w=weights(6, 4, 1, 1), **norm(6))
    assert operators(faithfully_converted(model, tmp_path)) == ["Conv", "Conv", "Add"]


@pytest.mark.parametrize(
    ("rest", "outputs"),
    [
        ("y = Mul (a, by_column)", "y"),  # as many columns as channels
        ("y = Div (by_channel, a)", "y"),
        ("y = Add (a, by_batch)", "y"),
        ("y = Mul (a, by_channel)", "y, a"),
        ("b = Mul (a, by_channel) y = Add (a, b)", "y"),
    ],
)
def test_what_must_not_fold_does_not(rest, outputs, tmp_path):
    constants = {"by_column": (8,), "by_channel": (8, 1, 1), "by_batch": (2, 8, 1, 1)}
    values = {name: weights(*shape) for name, shape in constants.items()}
    model = model_of(f"a = Conv (x, w) {rest}", outputs=outputs, w=weights(8, 4, 1, 1), **values)
    assert faithfully_converted(model, tmp_path).folded == {}


def test_nodes_that_do_nothing_go_and_outputs_keep_their_names(tmp_path):
    body = f"""c = Conv (x, w) d, mask = Dropout (c) a = Cast <to = 1> (d) b = {NORM}
               e = Identity (b) y = Identity (e)"""
    graph = faithfully_converted(model_of(body, w=weights(6, 4, 1, 1), **norm(6)), tmp_path)
    assert (operators(graph), graph.outputs) == (["Conv"], ["y"])


def test_two_outputs_may_be_one_tensor(tmp_path):
    body = "a = Relu (x) y = Identity (a) z = Identity (a) same = Identity (x) n = Neg (a)"
    graph = faithfully_converted(model_of(body, outputs="y, z, same, n"), tmp_path)
    assert operators(graph) == ["Relu", "Identity", "Identity", "Neg"]
