"""Faults at seeded layers of real models: the first bad layer must be the one that was hurt."""

from dataclasses import replace

import numpy as np

from pytest_npu.compare.mismatch import first_mismatch
from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.fixedpoint.emulator import Emulator
from pytest_npu.fixedpoint.quantizer import quantize
from pytest_npu.fixedpoint.reference import Reference
from pytest_npu.fixedpoint.scheme import Scheme
from pytest_npu.models.files import open_model
from pytest_npu.models.folding import fold
from pytest_npu.toolchains.builtin.executors import traced_layers

MODELS = {
    "mlperf-tiny/pretrainedResnet.onnx": ("kl630", 255, 60),
    "mlperf-tiny/vww_96_float.onnx": ("am68a", 1, 28),
    "fastestdet/FastestDet.onnx": ("tda4vm", 1, 12),
}


def with_rescale(op, **changes):
    return replace(op, rescales=[replace(op.rescales[0], **changes), *op.rescales[1:]])


def off_by_one(op):
    if op.kind == "conv":
        by = op.rescales[0]
        one_step = (1 << by.shift) // np.maximum(by.multiplier, 1)
        return replace(op, arrays=op.arrays | {"bias": op.arrays["bias"] + one_step})
    return with_rescale(op, offset=1) if op.kind in ("dense", "add") else None


def wrong_rounding(op):
    return with_rescale(op, rounding="floor") if op.kind in ("conv", "dense", "add") else None


def wrong_divisor(op):
    if op.kind in ("average_pool", "reduce_sum"):
        return with_rescale(op, multiplier=op.rescales[0].multiplier * 8 // 9)
    return None


def swapped_channel(op):
    if op.kind in ("conv", "dense") and len(op.arrays["weights"]) > 1:
        order = [1, 0, *range(2, len(op.arrays["weights"]))]
        return replace(op, arrays={name: array[order] for name, array in op.arrays.items()})
    return None


FAULTS = (off_by_one, wrong_rounding, wrong_divisor, swapped_channel)


def test_the_first_bad_layer_is_right_in_100_of_100(corpus):
    rng, named = np.random.default_rng(0), []
    for path, (target, top, count) in MODELS.items():
        source = open_model(corpus / path, {}, None)
        (port,) = source.inputs
        sample = {port.name: rng.uniform(0, top, port.shape).astype(np.float32)}
        fold(folded := source.graph())
        scheme = Scheme.of(Catalogue().match(target)[0], Quantization())
        program = quantize(folded, scheme, [sample].copy).program
        expected, graph = traced_layers(program, Reference(program).run(sample)), source.graph()
        goal = len(named) + count
        while len(named) < goal:
            fault = FAULTS[len(named) % len(FAULTS)]
            index = rng.choice([i for i, op in enumerate(program.ops) if fault(op)])
            op = program.ops[index]
            hurt = replace(program, ops=[fault(op) if each is op else each for each in program.ops])
            found = traced_layers(hurt, Emulator(hurt, trace=True).run(sample))
            # Two dead channels can be swapped to no effect, and then there is nothing to find.
            if any((a.codes != b.codes).any() for a, b in zip(expected, found, strict=True)):
                mismatch = first_mismatch(expected, found[::-1], graph)
                named.append(mismatch.layer == op.name and mismatch.inputs_identical)
    assert named == [True] * 100
