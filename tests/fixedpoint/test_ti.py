"""The facts in TI's profiles, and the arithmetic that they select."""

import re

import numpy as np
import pytest

from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.errors import InputError
from pytest_npu.fixedpoint import binary
from pytest_npu.fixedpoint.placement import why_float
from pytest_npu.fixedpoint.quantizer.numbers import encoding_for
from pytest_npu.fixedpoint.scheme import Scheme
from tests.fixedpoint.networks import SEEDS, Network, any_chip, run_both, shipped, sqnr_db
from tests.fixedpoint.operators import Draw
from tests.fixedpoint.test_networks import BLOCKS, SHAPE

TDA4VM, AM68A = shipped("tda4vm"), shipped("am68a")


def is_power_of_two(value):
    return np.log2(value) == pytest.approx(round(np.log2(value)), abs=1e-5)


def two_convs(*, depthwise=False, relu6=False):
    """The channels of both differ much in size."""
    net = Network()
    sizes = np.array([1, 0.3, 0.05, 0.01]).reshape(4, 1, 1, 1)
    x = net.node("Conv", net.input(1, 4, 6, 6), net.normal(4, 4, 1, 1) * sizes, name="first")
    x = net.node("Clip", x, 0.0, 6.0, name="relu6") if relu6 else x
    weights = net.normal(4, 1 if depthwise else 4, 3, 3) * sizes
    return net.finish(net.node("Conv", x, weights, group=4 if depthwise else 1, name="second"))


def peaks(program, name):
    """The largest integer weight of each output channel."""
    (op,) = (op for op in program.ops if op.name == name)
    return abs(op.arrays["weights"]).max((1, 2, 3))


def test_weights_use_their_whole_range_and_outputs_at_least_half_of_theirs():
    net = two_convs()
    samples = net.samples()
    program = net.quantize(TDA4VM, samples).program
    runs = run_both(program, samples)
    assert is_power_of_two(program.encoding("x::int").scale)
    for name in ("first", "second"):
        assert peaks(program, name).max() >= 127
        assert 63 <= max(abs(run[name]).max() for run in runs) < 127
    assert not is_power_of_two(program.encoding("first").scale)


def test_the_scales_are_those_in_a_real_log_of_tidl(corpus):
    """TIDL 9.0 on ResNet-18: each tensor's range in float, then its scale at 8 bits."""
    log = (corpus / "tidl-configs/7_importer_9.0.log").read_text()
    rows = re.findall(r"(\d+) +([\d.]+) +(-?[\d.]+) +([\d.]+) ([016])$", log, re.MULTILINE)
    ranges = {int(n): (float(low), float(high)) for n, _, low, high, kind in rows if kind == "6"}
    scales = {int(n): 1 / float(scale) for n, scale, _, _, kind in rows if kind != "6"}
    assert len(ranges) == len(scales) == 32
    sums = {5: (2, 4), 8: (5, 7), 12: (10, 11), 15: (12, 14), 19: (17, 18), 22: (19, 21)}
    inputs = sums | {26: (24, 25), 29: (26, 28), 30: (29,)}
    scheme = Scheme.of(TDA4VM, Quantization())
    for number in range(1, 32):
        # The log has no weights, so for their layers it shows only which power of two was chosen.
        unit = max(scales[n] for n in inputs[number]) if number in inputs else scales[number] / 64
        low, high = ranges[number]
        if number >= 30:  # the global pool and the dense layer
            high *= 1 + scheme.target.facts.headroom
        chosen = encoding_for((low, high), 8, scheme, unit).scale
        assert chosen == pytest.approx(scales[number], rel=1e-5), number


def test_sums_and_global_pools_have_their_inputs_scale_times_a_power_of_two():
    net = Network()
    a, b = (net.node("Conv", x, net.normal(4, 4, 1, 1)) for x in [net.input(1, 4, 6, 6)] * 2)
    net.finish(net.node("GlobalAveragePool", net.node("Add", a, b, name="sum"), name="pool"))
    program = net.quantize(TDA4VM, net.samples()).program
    scale = {name: program.encoding(name).scale for name in (a, b, "sum", "pool")}
    assert is_power_of_two(scale["sum"] / max(scale[a], scale[b]))
    assert is_power_of_two(scale["pool"] / scale["sum"])


@pytest.mark.parametrize(("peak", "scale"), [(0.79, 1 / 256), (0.81, 1 / 128)])
@pytest.mark.parametrize("operator", ["GlobalAveragePool", "MatMul"])
def test_global_pools_and_dense_layers_have_a_quarter_of_headroom(operator, peak, scale):
    net = Network()
    weights = [np.eye(4)] if operator == "MatMul" else []
    net.finish(net.node(operator, net.input(1, 1, 4, 4), *weights, name="y"))
    samples = [{"x": np.full((1, 1, 4, 4), peak, np.float32)}]
    assert net.quantize(TDA4VM, samples).program.encoding("y").scale == scale


@pytest.mark.parametrize(("target", "scale"), [(TDA4VM, 6 / 256), (AM68A, 6 / 255)])
def test_relu6_sets_the_range_however_small_the_data(target, scale):
    net = two_convs(relu6=True)
    samples = [{"x": sample["x"] / 10} for sample in net.samples()]
    program = net.quantize(target, samples).program
    assert program.encoding("relu6").scale == pytest.approx(scale)
    assert 64 <= peaks(program, "first").max() <= 128
    run_both(program, samples)


def test_percentile_calibration_also_clips_very_large_weights():
    net = Network()
    weights = np.full((1, 9, 1, 1), 0.4)
    weights[0, 0] = 50
    net.finish(net.node("Conv", net.input(1, 9, 2, 2), weights, name="conv"))

    def largest_over_usual(**options):
        steps = net.quantize(TDA4VM, net.samples(), **options).program.ops[1].arrays["weights"]
        return steps.flat[0] / steps.flat[1]

    assert largest_over_usual() == pytest.approx(50 / 0.4, rel=0.05)
    # 16 medians are 6.4, the next power of two is 8, and the limit is one less.
    assert largest_over_usual(range_method="percentile") == pytest.approx(7 / 0.4, rel=0.05)


def test_that_clipping_erases_a_layer_whose_median_is_small():
    net = Network()
    weights = np.float32([50] + [0.05] * 8).reshape(1, 9, 1, 1)
    net.finish(net.node("Conv", net.input(1, 9, 2, 2), weights))
    samples = net.samples()
    program = net.quantize(TDA4VM, samples, range_method="percentile").program
    assert not program.ops[1].arrays["weights"].any()
    run_both(program, samples)


@pytest.mark.parametrize("target", [TDA4VM, AM68A])
def test_power_of_two_makes_every_scale_one(target):
    net = two_convs()
    samples = net.samples()
    program = net.quantize(target, samples, power_of_two=True).program
    assert all(is_power_of_two(t.encoding.scale) for t in program.tensors.values() if t.encoding)
    assert 64 <= peaks(program, "first").max() < 127
    assert sqnr_db(net, program, samples) > 20


@pytest.mark.parametrize(
    ("target", "options", "said"),
    [
        ("kl630", {}, "kl630 cannot do power_of_two: true"),
        ("am68a", {"symmetric": False}, "needs symmetric scales"),
    ],
)
def test_power_of_two_is_refused_where_it_does_not_exist(target, options, said):
    with pytest.raises(InputError, match=said):
        Scheme.of(shipped(target), Quantization(power_of_two=True, **options))


def test_symmetric_per_channel_changes_nothing_without_a_depthwise_conv():
    net = two_convs()
    samples = net.samples()
    asked, plain = (net.quantize(TDA4VM, samples, per_channel=p) for p in (True, False))
    assert binary.serialize(asked.program) == binary.serialize(plain.program)
    assert ([f.code for f in asked.findings], plain.findings) == (["per-channel-limited"], [])


def test_symmetric_per_channel_reaches_a_depthwise_conv_and_sets_power_of_two():
    net = two_convs(depthwise=True)
    samples = net.samples()
    quantized = net.quantize(TDA4VM, samples, per_channel=True)
    program = quantized.program
    assert peaks(program, "second").min() >= 64 > peaks(program, "first").min()
    assert quantized.power_of_two and is_power_of_two(program.encoding("first").scale)
    assert "(second), and it sets `power_of_two`" in quantized.findings[0].message
    run_both(program, samples)


def test_with_symmetric_scales_the_newer_chips_compute_as_the_tda4vm_does():
    """TI's own report of release 9.1 has equal scores for both."""
    net = two_convs(relu6=True)
    samples = net.samples()
    old, new = (net.quantize(chip, samples, symmetric=True).program for chip in (TDA4VM, AM68A))
    new.target = old.target
    assert binary.serialize(new) == binary.serialize(old)


def test_a_profile_that_extends_one_keeps_its_own_facts_with_symmetric_scales(tmp_path):
    (path := tmp_path / "mine.yaml").write_text(
        "extends: am68a\ndocumented: {bias_bits: {narrow: 24}, multiplier_bits: {conv: 12}}"
    )
    scheme = Scheme.of(Catalogue([path]).profiles["mine"], Quantization(symmetric=True))
    assert scheme.target.facts.bias_bits == {"narrow": 24, "wide": 32}
    assert (scheme.multiplier_bits("conv", 8), scheme.scales_from_accumulator) == (12, False)
    path.write_text("extends: am68a\ndocumented: {when_symmetric: {headrom: 1}}")
    with pytest.raises(InputError, match=r"mine\.yaml.*headrom"):
        Catalogue([path])


@pytest.mark.parametrize(
    ("stride", "bits", "gain"), [(2, 8, 252 / 256), (1, 8, 4095 / 4096), (2, 16, 4095 / 4096)]
)
def test_a_strided_pool_of_8_bits_has_a_coarse_reciprocal(stride, bits, gain):
    net = Network()
    window = {"kernel_shape": [3, 3], "strides": [stride] * 2}
    net.finish(net.node("AveragePool", net.input(1, 1, 5, 5), name="pool", **window))
    samples = [{"x": np.full((1, 1, 5, 5), 250, np.float32)}]
    program = net.quantize(TDA4VM, samples, activation_bits=bits).program
    (run,) = run_both(program, samples)
    assert run["pool"].max() == round(run["x::int"].max() * gain)


def test_softmax_loses_exponentials_below_half_a_step_of_8_bits():
    net = Network()
    net.finish(net.node("Softmax", net.input(1, 1000), name="y"))
    samples = [{"x": np.float32([[0] + [-7] * 999])}]
    assert net.in_float(samples[0])["y"][0, 0] == pytest.approx(0.52, abs=0.01)
    program = net.quantize(TDA4VM, samples).program
    assert program.encoding("y").scale == 1 / 256
    assert run_both(program, samples)[0]["y"][0, 0] == 255


def test_inputs_round_ties_away_from_zero():
    net = Network()
    net.finish(net.node("Reshape", net.input(1, 5), [5]))
    samples = [{"x": np.float32([[0.5, 2.5, -0.5, -2.5, 100]])}]
    (run,) = run_both(net.quantize(TDA4VM, samples).program, samples)
    assert run["x::int"].tolist() == [[1, 3, -1, -3, 100]]


@pytest.mark.parametrize(
    ("operator", "more", "attributes", "is_taken"),
    [
        ("ArgMax", [], {"axis": 1}, True),
        ("ArgMin", [], {"axis": 1, "keepdims": 0}, False),
        ("TopK", [[2]], {"outputs": 2}, True),
        ("TopK", [[2]], {"outputs": 2, "axis": 1}, False),
        ("Cast", [], {"to": 6}, True),
        ("GridSample", [np.zeros((1, 2, 2, 2))], {}, True),
        ("GridSample", [np.zeros((1, 2, 2, 2))], {"padding_mode": "border"}, False),
        ("Sin", [], {}, True),
        ("ReduceMin", [[2]], {}, True),
        ("AveragePool", [], {"kernel_shape": [1, 1], "strides": [2, 2]}, False),
        ("MaxPool", [], {"kernel_shape": [1, 2], "strides": [1, 2]}, True),
        ("MaxPool", [], {"kernel_shape": [2, 1], "strides": [2, 1]}, True),
        ("MaxPool", [], {"kernel_shape": [2, 1]}, False),
    ],
)
def test_the_operators_are_those_of_tis_table(operator, more, attributes, is_taken):
    net = Network()
    result = net.node(operator, net.input(1, 4, 6, 6), *more, **attributes)
    net.finish(*([result] if isinstance(result, str) else result))
    assert (why_float(net.graph, AM68A) == {}) == is_taken
    samples = net.samples(1)
    run_both(net.quantize(AM68A, samples).program, samples)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_network_is_exact_in_tis_symmetric_styles(seed):
    draw = Draw(seed)
    tensors = [draw.input(*SHAPE)]
    for _ in range(8):
        tensors.append(draw.pick(*BLOCKS)(draw, tensors[-1], draw.pick(*tensors)))
    draw.finish(tensors[-1])
    facts = TDA4VM.facts.model_copy(update={"operators": any_chip().facts.operators})
    chip = TDA4VM.model_copy(update={"facts": facts})
    samples = draw.samples()
    options = {"power_of_two": draw.pick(False, True), "per_channel": draw.pick(False, True)}
    widths = {node.name: draw.pick(8, 8, 16) for node in draw.graph.nodes}
    run_both(draw.quantize(chip, samples, layers=widths, **options).program, samples)
    program = draw.quantize(chip, samples, activation_bits=16, **options).program
    assert sqnr_db(draw, program, samples) > 45


def test_the_pipeline_refuses_power_of_two_for_any_toolchain_of_another_chip(project):
    project.add_case("quantization: {power_of_two: true}")
    run = project.run_cells("kl630", stages=["quantize"])
    assert run.codes("quantize") == {"bad-input"}
    assert "builtin cannot do power_of_two: true for kl630" in run.output
