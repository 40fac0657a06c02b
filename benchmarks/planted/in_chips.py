"""Faults in integer programs, kernels and boards. Each edits a Chip, and returns its layers."""

from dataclasses import replace

import numpy as np

from planted.in_graphs import pick
from pytest_npu.fixedpoint import reference
from pytest_npu.fixedpoint.emulator import Emulator
from pytest_npu.fixedpoint.rounding import half_up, rescaled


class Chip(reference.Reference):
    """Runs a program. A fault may replace kernels, and what happens to inputs and outputs."""

    def __init__(self, program):
        super().__init__(program)
        self.kernels = {}  # by layer
        self.on_input = lambda image: image
        self.on_outputs = lambda outputs: outputs
        self._emulator = None

    def ops(self, kind):
        return [op for op in self.program.ops if op.kind == kind]

    def _compute(self, op, inputs):
        if op.name not in self.kernels:
            return super()._compute(op, inputs)
        given, wanted = (self.program.encoding(names[0]) for names in (op.inputs, op.outputs))
        shape = self.program.tensors[op.outputs[0]].shape
        steps = self.kernels[op.name](op, shape, inputs[0].astype(np.int64) - given.zero_point)
        return np.clip(steps + wanted.zero_point, wanted.low, wanted.high).astype(np.int32)

    def run(self, inputs):
        return super().run({name: self.on_input(image) for name, image in inputs.items()})

    def outputs(self, inputs):
        """The real values of one sample's outputs."""
        program = self.program
        if self.kernels:
            tensors = self.run(inputs)
        else:  # the emulator gives the same values, and is faster
            self._emulator = self._emulator or Emulator(program)
            tensors = self._emulator.run({n: self.on_input(x) for n, x in inputs.items()})
        values = {}
        for name, tensor in program.outputs.items():
            values[name] = tensors[tensor]
            if program.holds_codes(tensor):
                values[name] = program.encoding(tensor).decode(tensors[tensor])
        return self.on_outputs(values)


def scales_of_other_channels(chip, rng):
    op = pick(rng, [op for op in chip.ops("conv") if op.attrs["groups"] > 1])
    (by,) = op.rescales
    op.rescales = [replace(by, multiplier=np.roll(by.multiplier, 1), shift=np.roll(by.shift, 1))]
    return [op.name]


def weights_left_zero(chip, rng):
    op = chip.ops("dense")[-1]
    op.arrays["weights"] *= 0
    return [op.name]


def strided_conv_gives_zeros(chip, rng):
    op = pick(rng, [op for op in chip.ops("conv") if max(op.attrs["strides"]) > 1])
    op.arrays = {name: array * 0 for name, array in op.arrays.items()}
    return [op.name]


def average_truncates(chip, rng):
    (op,) = chip.ops("average_pool") or chip.ops("reduce_sum")
    op.rescales = [replace(op.rescales[0], rounding="floor")]
    return [op.name]


def average_sums_in_8_bits(chip, rng):
    def kernel(op, shape, x):
        total = x.sum((2, 3), keepdims=True) % 256
        return rescaled(total + op.arrays["bias"], op.rescales[0])

    (op,) = chip.ops("average_pool") or chip.ops("reduce_sum")
    chip.kernels[op.name] = kernel
    return [op.name]


def _pad_wrongly(chip, op, padded):
    def kernel(op, shape, x):
        sides = [(0, 0), (0, 0), *zip(op.attrs["before"], op.attrs["after"], strict=True)]
        unpadded = replace(op, attrs=op.attrs | {"before": (0, 0), "after": (0, 0)})
        return reference.conv(unpadded, shape, padded(x, sides))

    chip.kernels[op.name] = kernel
    return [op.name]


def padding_ignores_zero_point(chip, rng):
    """Pads with the 0 of int8, which is the middle of the range."""
    op = pick(rng, chip.ops("conv"))
    encoding = chip.program.encoding(op.inputs[0])
    fill = encoding.low + 128 - encoding.zero_point
    return _pad_wrongly(chip, op, lambda x, sides: np.pad(x, sides, constant_values=fill))


def last_row_reads_beyond(chip, rng):
    def padded(x, sides):
        result = np.pad(x, sides)
        result[:, :, -1] = np.resize(x[:, :, x.shape[2] // 2], result[:, :, -1].shape)
        return result

    return _pad_wrongly(chip, pick(rng, chip.ops("conv")), padded)


def rounds_twice(chip, rng):
    """Rounds to 1/256 of a step first, which moves about 0.2% of the values by one step."""

    def kernel(op, shape, x):
        (by,) = op.rescales
        finer = replace(by, multiplier=by.multiplier * 256, offset=0)
        return half_up(reference.conv(replace(op, rescales=[finer]), shape, x), 8) + by.offset

    op = pick(rng, chip.ops("conv"))
    chip.kernels[op.name] = kernel
    return [op.name]


def accumulator_wraps(chip, rng):
    def kernel(op, shape, x):
        total = (x @ op.arrays["weights"].T).astype(np.int16)
        return rescaled(total + op.arrays["bias"], op.rescales[0])

    op = pick(rng, chip.ops("dense"))
    chip.kernels[op.name] = kernel
    return [op.name]


def resize_reads_other_rows(chip, rng):
    op = pick(rng, [op for op in chip.program.ops if op.name.startswith("Resize")])
    op.arrays["2"] = np.roll(op.arrays["2"], 2)
    return [op.name]


def reads_bgr(chip, rng):
    chip.on_input = lambda image: image[:, ::-1].copy()


def reads_nhwc(chip, rng):
    chip.on_input = lambda image: image.transpose(0, 2, 3, 1).reshape(image.shape)


def clamps_pixels_at_127(chip, rng):
    chip.on_input = lambda image: np.minimum(image, 127)


def reads_rows_of_32(chip, rng):
    """Takes a packed image of 28×28 for one whose rows are aligned to 16 bytes."""

    def skewed(image):
        buffer = np.pad(image.ravel(), (0, 28 * 4), mode="minimum")
        return buffer.reshape(1, 1, 28, 32)[..., :28].copy()

    chip.on_input = skewed


def swaps_outputs(chip, rng):
    chip.on_outputs = lambda given: given | {"cls_8": given["obj_8"], "obj_8": given["cls_8"]}


def transposes_outputs(chip, rng):
    chip.on_outputs = lambda given: {
        name: value.swapaxes(1, 2).reshape(value.shape) for name, value in given.items()
    }


def adds_zero_point(chip, rng):
    """Dequantizes as (q + zero_point) × scale."""
    ((name, tensor),) = chip.program.outputs.items()
    encoding = chip.program.encoding(tensor)
    offset = np.float32(2 * encoding.zero_point * encoding.scale)
    chip.on_outputs = lambda given: {name: given[name] + offset}


def returns_previous_outputs(chip, rng):
    held = []

    def late(given):
        held[:] = [*held[-1:], given]
        return held[0]

    chip.on_outputs = late


def sometimes_corrupts_input(chip, rng):
    """In one inference of ten, the lower half of the image has not arrived yet."""

    def torn(image):
        image = image.copy()
        if rng.random() < 0.1:
            image[:, :, image.shape[2] // 2 :] = image.min()
        return image

    chip.on_input = torn
