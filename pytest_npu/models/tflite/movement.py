"""Operators that move values about."""

import numpy as np

from pytest_npu.models.tflite.importer import TO_NCHW, TO_NHWC, Importer
from pytest_npu.tensors import Array

_REFLECT = 0


def reshape(at: Importer) -> None:
    at.define(at.node("Reshape", at.tensor(at.inputs[0]), at.number(at.shape(at.outputs[0]))))


def transpose(at: Importer) -> None:
    order = at.values(1) % len(at.shape(at.inputs[0]))
    at.define(at.node("Transpose", at.tensor(at.inputs[0]), perm=order.tolist()))


def concatenation(at: Importer) -> None:
    first = at.is_channels_first(*at.inputs)
    axis = at.options.axis % len(at.shape(at.outputs[0]))
    parts = [at.tensor(index, first) for index in at.inputs]
    at.define(at.node("Concat", *parts, axis=TO_NHWC[axis] if first else axis), first)


def pack(at: Importer) -> None:
    axis = at.number([at.options.axis])
    parts = [at.rearranged(at.tensor(index), "Unsqueeze", axis) for index in at.inputs]
    at.define(at.node("Concat", *parts, axis=at.options.axis))


def pad(at: Importer) -> None:
    index, amounts = at.inputs[0], at.values(1)
    first, mirrored = at.is_channels_first(index), at.file.operator_name(at.op) == "MIRROR_PAD"
    if mirrored and at.options.mode != _REFLECT and amounts.max() > 1:
        raise at.refuse("symmetric padding of more than one element")
    mode = "constant" if not mirrored else "reflect" if at.options.mode == _REFLECT else "edge"
    pads = at.number((amounts[list(TO_NCHW)] if first else amounts).T.ravel())
    fill = [at.tensor(value) for value in at.inputs[2:] if value >= 0]
    at.define(at.node("Pad", at.tensor(index, first), pads, *fill, mode=mode), first)


def _slice(at: Importer, index: int, ranges: list[range], position: int = 0) -> None:
    """One range for each axis of the input. The output may drop or add axes of size 1."""
    result = at.shape(at.outputs[position])
    same_shape = result == tuple(map(len, ranges))
    first = at.is_channels_first(index) and same_shape
    ranges = [ranges[axis] for axis in TO_NCHW] if first else ranges
    limits = np.array([(r.start, r.stop if r.stop >= 0 else -(2**62), r.step) for r in ranges])
    starts, ends, steps = (at.number(column) for column in limits.T)
    value = at.node(
        "Slice", at.tensor(index, first), starts, ends, at.number(range(len(ranges))), steps
    )
    at.define(value, first, position, shape=None if same_shape else result)


def slice_(at: Importer) -> None:
    sizes = zip(at.values(1).tolist(), at.shape(at.outputs[0]), strict=True)
    _slice(at, at.inputs[0], [range(start, start + size) for start, size in sizes])


def strided_slice(at: Importer) -> None:
    options, shape = at.options, at.shape(at.inputs[0])
    picks: list[slice | None] = []
    for i, (begin, end, step) in enumerate(
        zip(*(at.values(n).tolist() for n in (1, 2, 3)), strict=True)
    ):
        if options.ellipsisMask >> i & 1:
            picks.append(None)
        elif options.newAxisMask >> i & 1:
            continue
        elif options.shrinkAxisMask >> i & 1:
            picks.append(
                slice(0, 1) if options.beginMask >> i & 1 else slice(begin, begin + 1 or None)
            )
        else:
            stop = begin + end if options.offset else end
            start = None if options.beginMask >> i & 1 else begin
            picks.append(slice(start, None if options.endMask >> i & 1 else stop, step))
    gap = picks.index(None) if None in picks else len(picks)
    given = [pick for pick in picks if pick]
    given[gap:gap] = [slice(None)] * (len(shape) - len(given))
    _slice(at, at.inputs[0], [range(size)[pick] for size, pick in zip(shape, given, strict=True)])


def reverse(at: Importer) -> None:
    shape = at.shape(at.inputs[0])
    axes = (at.values(1).ravel() % len(shape)).tolist()
    ranges = [range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(shape)]
    _slice(at, at.inputs[0], ranges)


def split(at: Importer) -> None:
    """SPLIT, SPLIT_V and UNPACK, as a Slice for each output."""
    name = at.file.operator_name(at.op)
    index = at.inputs[name == "SPLIT"]
    shape = at.shape(index)
    axis = (
        at.options.axis if name == "UNPACK" else int(at.values(0 if name == "SPLIT" else 2).item())
    )
    start = 0
    for position, output in enumerate(at.outputs):
        size = 1 if name == "UNPACK" else at.shape(output)[axis]
        ranges = [range(length) for length in shape]
        ranges[axis], start = range(start, start + size), start + size
        _slice(at, index, ranges, position)


def gather(at: Importer) -> None:
    if at.options.batchDims:
        raise at.refuse("batch dimensions")
    at.define(at.node("Gather", *map(at.tensor, at.inputs), axis=at.options.axis))


def tile(at: Importer) -> None:
    at.define(at.node("Tile", at.tensor(at.inputs[0]), at.number(at.values(1))))


def broadcast_to(at: Importer) -> None:
    at.define(at.node("Expand", at.tensor(at.inputs[0]), at.number(at.shape(at.outputs[0]))))


def _blocks(at: Importer) -> tuple[list[int], Array]:
    """The block's sizes, and the padding or cropping of every axis."""
    amounts = np.zeros((len(at.shape(at.inputs[0])), 2), int)
    amounts[1 : len(at.values(1)) + 1] = at.values(2)
    return at.values(1).tolist(), amounts


def space_to_batch(at: Importer) -> None:
    block, amounts = _blocks(at)
    result, count = at.shape(at.outputs[0]), len(block)
    x = at.node("Pad", at.tensor(at.inputs[0]), at.number(amounts.T.ravel()))
    x = at.with_codes_of(at.inputs[0], x)
    split_axes = [size for pair in zip(result[1:], block, strict=False) for size in pair]
    x = at.rearranged(x, "Reshape", at.number([at.shape(at.inputs[0])[0], *split_axes, -1]))
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    at.define(at.rearranged(x, "Transpose", perm=order), shape=result)


def batch_to_space(at: Importer) -> None:
    block, crops = _blocks(at)
    shape, result, count = at.shape(at.inputs[0]), at.shape(at.outputs[0]), len(block)
    view = [*block, result[0], *shape[1 : count + 1], -1]
    order = [count, *(axis for i in range(count) for axis in (count + 1 + i, i)), 2 * count + 1]
    x = at.rearranged(at.tensor(at.inputs[0]), "Reshape", at.number(view))
    x = at.rearranged(x, "Transpose", perm=order)
    x = at.rearranged(x, "Reshape", at.number(np.add(result, crops.sum(1))))
    at.define(at.node("Slice", x, at.number(crops[:, 0]), at.number(crops[:, 0] + result)))
