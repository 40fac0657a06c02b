"""Each operator: the emulator equals the reference, and is near onnxruntime's float result."""

from dataclasses import replace
from zlib import crc32

import numpy as np
import pytest

from pytest_npu.fixedpoint import binary
from pytest_npu.fixedpoint.program import Rescale, Tensor
from pytest_npu.fixedpoint.reference import Reference
from pytest_npu.models.runtime import OrtSession
from pytest_npu.tensors import Encoding
from tests.fixedpoint.networks import RULES, SEEDS, any_chip, real_outputs, run_both
from tests.fixedpoint.operators import OPERATORS, RESCALING, Draw

_ROUNDING_STEPS = {"floor": 1, "double": 0.75}


class Trial:
    """An operator, quantized for a random chip with random options."""

    def __init__(self, operator, seed):
        draw = self.draw = Draw([crc32(operator.encode()), seed])
        result = OPERATORS[operator](draw)
        if isinstance(result, str) and not draw.moves_codes and draw.pick(False, False, True):
            result = draw.node("Clip", result, *draw.pick((0.0,), (0.0, 1.5), (-0.5, 0.5), (0.2,)))
        self.results = [result] if isinstance(result, str) else result
        draw.finish(*draw.operands, *self.results)
        self.rule = RULES[seed % len(RULES)]
        self.chip = any_chip(
            rounding={"default": self.rule},
            multiplier_bits={"default": draw.pick(7, 12, 24, 31), "conv": draw.pick(0, 0, 8, 31)},
            significant_bits_of_16=draw.pick(15, 16),
            unsigned_when_positive=draw.pick(False, True),
            weight_rounding=draw.pick("half_even", "half_away"),
            pool_reciprocal_bits=draw.pick(None, None, 12),
            tflite_arithmetic=draw.pick(False, False, False, True),
        )
        self.bits = draw.pick(8, 16)
        self.options = {
            "activation_bits": self.bits,
            "weight_bits": draw.pick(4, 8, 8, 16, 16),
            "symmetric": draw.pick(False, True),
            "per_channel": draw.pick(False, True),
            "layers": {f"before_{x}": draw.pick(8, 16) for x in draw.graph.inputs},
        }
        self.calibration = draw.samples(3)
        quantized = draw.quantize(self.chip, self.calibration, **self.options)
        assert quantized.cpu_nodes == {}
        self.program = quantized.program

    def samples(self):
        """One seen in calibration, and those that take every operand to an end of its range."""
        first = self.calibration[0]
        bends = (np.sign, np.ones_like, lambda x: -np.ones_like(x))
        return [first, *({n: np.asarray(99 * f(x)) for n, x in first.items()} for f in bends)]

    def encoding(self, name):
        return self.program.encoding(self.program.outputs[name])

    def allowed_error(self, name, operands, expected):
        draw, facts, step = self.draw, self.chip.facts, self.encoding(name).scale
        if draw.moves_codes:
            return 0
        peaks = [float(abs(x).max()) for x in operands]
        error = step * _ROUNDING_STEPS.get(self.rule, 0.5) + 1e-6 * max(peaks)
        if draw.weights:
            # The weights' step is under twice the finest that would hold them, whatever the chip.
            weights, terms = draw.weights
            bits = min(self.options["weight_bits"], facts.significant_bits_of_16)
            weight_step = abs(weights).max() / (2 ** (bits - 1) - 1)
            operand_step = self.encoding(draw.operands[0]).scale
            return error + weight_step * (terms * peaks[0] + operand_step) + step * 0.1
        multiplier_bits = min(facts.multiplier_bits["default"] + self.bits - 8, self.bits + 4)
        last = self.program.ops[-1]
        if facts.pool_reciprocal_bits and last.name.startswith("AveragePool"):
            error += abs(expected) * 9 / 2**facts.pool_reciprocal_bits  # it is rounded down
        if facts.tflite_arithmetic and last.kind == "reduce_sum":
            error += abs(expected) * 4 / 2**multiplier_bits  # so is this one, once divided
        size = sum(peaks) if draw.cancels else abs(expected)
        error += size * 2.0**-multiplier_bits + step * 0.1
        share_bits = 10 if self.bits == 8 else 14 if draw.interpolated_axes < 3 else 11
        error += draw.interpolated_axes * peaks[0] / 2**share_bits
        constant_peak = max((abs(c).max() for c in draw.graph.constants.values()), default=0)
        constant_step = constant_peak / 2 ** (min(self.bits, facts.significant_bits_of_16) - 1)
        return error + draw.constant_terms * constant_step * max(peaks[0], 1)

    def float_operator(self):
        graph = self.draw.graph
        nodes = [node for node in graph.nodes if not node.name.startswith("before")]
        return OrtSession(graph.part(nodes, self.results).to_model(), optimize=False)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("operator", OPERATORS)
def test_operator_is_exact_and_near_float(operator, seed, tmp_path_factory):
    trial = Trial(operator, seed)
    path = tmp_path_factory.getbasetemp() / "operator.npub"
    path.write_bytes(binary.serialize(trial.program))
    program, in_float = binary.load(path, "any"), trial.float_operator()
    for tensors in run_both(program, trial.samples()):
        # Both start from the same rounded operands, so only this operator's error is left.
        found = real_outputs(program, tensors)
        operands = [found[name] for name in trial.draw.operands]
        for name, unbounded in in_float.run(found).items():
            expected = np.clip(unbounded, *trial.encoding(name).real_range)
            assert found[name].shape == expected.shape
            allowed = trial.allowed_error(name, operands, expected)
            noise = 2e-7 * abs(expected)
            assert (abs(found[name] - expected) - allowed - noise).max() <= 0
    check_encodings(trial)


def check_encodings(trial):
    """The bound counts in steps and within ranges, so those must be right themselves."""
    session = OrtSession(trial.draw.graph.to_model(), optimize=False)
    runs = [session.run(sample) for sample in trial.calibration]
    peak = max(abs(value).max() for run in runs for value in run.values())
    for name in trial.results:
        values, encoding = np.array([run[name] for run in runs]), trial.encoding(name)
        inherited = max(trial.encoding(operand).scale for operand in trial.draw.operands)
        low, high = encoding.real_range
        assert low - encoding.scale <= values.min() <= values.max() <= high + encoding.scale
        fixed = trial.chip.facts.tflite_arithmetic and encoding.scale == 1 / 256  # its softmax
        finest = max(peak, 1 if not values.any() else 0) / 2 ** (min(trial.bits, 15) - 1)
        assert fixed or encoding.scale <= 1.02 * max(finest, inherited)


@pytest.mark.parametrize("operator", RESCALING)
def test_operator_breaks_ties_as_the_reference_does(operator):
    for seed in range(100):
        trial = Trial(operator, seed)
        sample = {name: np.asarray(x / 20) for name, x in trial.calibration[0].items()}
        if _has_ties_of_both_signs(trial.program, sample):
            for rule in RULES:
                run_both(_halving(trial.program, rule), [sample])
            return
    pytest.fail("no draw had ties")


def _halving(program, rule):
    """Its last operation halves its accumulator and has room for it, so each odd one is a tie."""
    *ops, last = program.ops
    halve = Rescale(np.array(1), np.array(1), rule)
    last = replace(
        last, rescales=[halve] * 2 if last.kind == "prelu" else [halve, *last.rescales[1:]]
    )
    # A factor that is a power of two would leave nothing odd.
    if last.kind == "add":
        last.attrs = last.attrs | {"headroom": 0}
        last.rescales[1:] = [Rescale(np.array(3), np.array(0), rule) for _ in last.inputs]
    if last.kind == "affine":
        last.arrays = last.arrays | {"gain": last.arrays["gain"] | 1}
    (name,) = last.outputs
    wide = Tensor(program.tensors[name].shape, Encoding(1.0, 0, -(2**22), 2**22))
    return replace(program, ops=[*ops, last], tensors=program.tensors | {name: wide})


def _has_ties_of_both_signs(program, sample):
    name = program.ops[-1].outputs[0]
    down, up = (Reference(_halving(program, r)).run(sample)[name] for r in ("floor", "half_up"))
    return (down[down != up] < 0).any() and (down[down != up] >= 0).any()
