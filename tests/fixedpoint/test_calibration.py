"""Range methods and bias correction, seen in the programs that they give."""

import numpy as np
import pytest

from pytest_npu.errors import InputError
from tests.fixedpoint.networks import Network, any_chip, real_outputs, run_both

METHODS = ["minmax", "percentile", "mse", "entropy"]
SIZE = 200_000


def encoding_of(values, pieces=4, **options):
    net = Network()
    net.finish(net.node("Identity", net.input(len(values) // pieces)))
    samples = [{"x": part} for part in np.float32(values).reshape(pieces, -1)]
    program = net.quantize(any_chip(), samples, **{"symmetric": True} | options).program
    return program.encoding(net.graph.outputs[0])


def limit_of(values, **options):
    return encoding_of(values, **options).real_range[1]


def heavy_tailed():
    return np.random.default_rng(0).standard_t(5, SIZE)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("symmetric", [True, False])
def test_minmax_holds_the_extremes_and_little_more(bits, symmetric):
    low, high = -0.7001, 1.0002  # twelve bits, rounded to the nearest, would cut both
    values = [0, low, high, 0.5]
    encoding = encoding_of(values, activation_bits=bits, symmetric=symmetric)
    assert abs(encoding.decode(encoding.encode(values)) - values).max() <= encoding.scale / 2 + 1e-7
    width = 2 * high if symmetric else high - low
    assert encoding.scale == pytest.approx(width / (2**bits - 1 - symmetric), rel=1e-3)


def test_the_last_bits_of_an_extreme_do_not_change_the_scale():
    ones = np.nextafter(np.float32(1), np.float32([0, 1, 2]))
    assert len({encoding_of([0, 0, 0, one]) for one in ones}) == 1


@pytest.mark.parametrize("percentile", [90, 99, 99.9, 100])
def test_percentile_is_that_of_the_magnitudes_zeros_included(percentile):
    values = np.maximum(heavy_tailed(), 0) * np.tile([1, -1], SIZE // 2)
    expected = np.percentile(abs(values), percentile)
    assert limit_of(values, percentile=percentile) == pytest.approx(expected, rel=0.01)


def test_percentile_is_not_moved_by_how_far_out_an_outlier_lies():
    values = np.append(heavy_tailed()[1:], 1e6)
    expected = np.percentile(abs(values), 99)
    assert limit_of(values, percentile=99) == pytest.approx(expected, rel=0.02)


def test_a_percentile_of_zero_does_not_erase_a_sparse_tensor():
    assert limit_of([0] * 999 + [3], percentile=99) == pytest.approx(3)


def test_clipping_leaves_the_nearer_end_of_an_asymmetric_range_alone():
    encoding = encoding_of(np.maximum(heavy_tailed(), -0.5), percentile=99, symmetric=False)
    assert encoding.real_range[0] == pytest.approx(-0.5, abs=encoding.scale)


@pytest.mark.parametrize("shape", ["normal", "laplace"])
def test_mse_finds_the_least_squared_error(shape):
    values = getattr(np.random.default_rng(1), shape)(size=SIZE)

    def error(limit):
        step = limit / 127
        return ((np.clip(np.rint(values / step), -127, 127) * step - values) ** 2).mean()

    peak = abs(values).max()
    least = min(map(error, np.linspace(peak / 2, peak, 30)))
    assert error(limit_of(values, range_method="mse")) < 1.01 * least < error(peak)


def test_entropy_gives_up_a_thin_tail_but_not_the_bulk():
    values = heavy_tailed()
    limit = limit_of(values, range_method="entropy")
    assert np.percentile(abs(values), 99.9) < limit < 0.8 * abs(values).max()


def test_entropy_counts_an_outlier_by_its_rarity_and_mse_by_its_size():
    values = np.append(np.random.default_rng(2).normal(size=SIZE - 1), 50)
    assert limit_of(values, range_method="entropy") < 15 < limit_of(values, range_method="mse")


def test_entropy_does_not_clip_everything_for_a_recurring_value():
    values = np.random.default_rng(3).normal(size=SIZE)
    values[::2] = 0.1
    assert limit_of(values, range_method="entropy") > 3


@pytest.mark.parametrize("method", METHODS)
def test_no_method_clips_a_distribution_without_a_tail(method):
    values = np.random.default_rng(4).uniform(-1, 1, SIZE)
    assert limit_of(values, range_method=method) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_no_method_clips_a_few_distinct_values(method):
    values = np.random.default_rng(5).integers(0, 17, 8000)
    assert limit_of(values, range_method=method) == pytest.approx(16, rel=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_the_order_of_samples_does_not_matter(method):
    values = np.sort(abs(heavy_tailed()))
    rising, falling = (encoding_of(v, range_method=method) for v in (values, values[::-1]))
    assert rising == falling


@pytest.mark.parametrize("method", METHODS)
def test_a_tensor_of_zeros_gets_a_usable_scale(method):
    assert limit_of(np.zeros(8), range_method=method) == pytest.approx(1)


def test_probabilities_are_never_clipped():
    net = Network()
    net.finish(net.node("Softmax", net.input(50, 10), name="scores"))
    samples = net.samples()
    program = net.quantize(any_chip(), samples, percentile=90).program
    highest = max(net.in_float(sample)["scores"].max() for sample in samples)
    assert program.encoding("scores").real_range[1] == pytest.approx(highest, rel=1e-3)


def test_a_sample_that_makes_nan_is_named():
    net = Network()
    net.finish(net.node("Log", net.input(2), name="log"))
    samples = [{"x": np.float32([1, 2])}, {"x": np.float32([1, -2])}]
    with pytest.raises(InputError, match="sample 1 makes tensor 'log' NaN"):
        net.quantize(any_chip(), samples)


def test_a_float_model_needs_calibration():
    net = Network()
    net.finish(net.node("Relu", net.input(2)))
    with pytest.raises(InputError, match="needs data"):
        net.quantize(any_chip(), None)


@pytest.mark.parametrize(
    ("op_type", "input_shape", "weight_shape", "attrs"),
    [
        ("Conv", (1, 8, 12, 12), (6, 4, 3, 3), {"group": 2}),
        ("Conv", (1, 8, 200), (8, 1, 5), {"group": 8, "strides": [2]}),
        ("Conv", (64, 8, 3, 3), (6, 8, 3, 3), {"pads": [1, 1, 1, 1]}),
        ("Conv", (64, 8, 4, 4), (6, 8, 3, 3), {"pads": [3, 3, 3, 3], "dilations": [3, 3]}),
        ("ConvTranspose", (1, 8, 12, 12), (8, 3, 2, 2), {"group": 2, "strides": [2, 2]}),
        ("ConvTranspose", (64, 8, 2, 2), (8, 3, 3, 3), {"strides": [2, 2]}),
        ("Gemm", (200, 8), (6, 8), {"transB": 1, "alpha": -2.0}),
        ("Gemm", (8, 200), (8, 6), {"transA": 1}),
        ("MatMul", (2, 100, 8), (8, 6), {}),
    ],
)
def test_bias_correction_undoes_each_channels_shift(op_type, input_shape, weight_shape, attrs):
    net = Network()
    net.finish(net.node(op_type, net.input(*input_shape), net.normal(*weight_shape), **attrs))
    (name,) = net.graph.outputs
    channel = -1 if op_type == "MatMul" else 1
    means = np.arange(8, dtype=np.float32).reshape(
        (-1, 1) if "transA" in attrs else (-1, *[1] * (len(input_shape) - 2) * (channel == 1))
    )
    samples = [{"x": sample["x"] + means} for sample in net.samples(2)]

    def shift(corrected):
        options = {"activation_bits": 16, "weight_bits": 4, "bias_correction": corrected}
        program = net.quantize(any_chip(), samples, **options).program
        errors = [
            real_outputs(program, tensors)[name] - net.in_float(sample)[name]
            for sample, tensors in zip(samples, run_both(program, samples), strict=True)
        ]
        by_channel = np.moveaxis(np.concatenate(errors), channel, 0)
        return abs(by_channel.reshape(len(by_channel), -1).mean(1)).max()

    assert shift(corrected=True) < shift(corrected=False) / 20
