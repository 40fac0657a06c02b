"""Data movement operators."""

import numpy as np

from pytest_npu.models.tflite.importer import TO_NCHW, TO_NHWC, TfliteImporter
from pytest_npu.tensors import Array

_REFLECT = 0


def reshape(ctx: TfliteImporter) -> None:
    ctx.define(
        ctx.node("Reshape", ctx.tensor(ctx.inputs[0]), ctx.number(ctx.shape(ctx.outputs[0])))
    )


def transpose(ctx: TfliteImporter) -> None:
    order = ctx.values(1) % len(ctx.shape(ctx.inputs[0]))
    ctx.define(ctx.node("Transpose", ctx.tensor(ctx.inputs[0]), perm=order.tolist()))


def concatenation(ctx: TfliteImporter) -> None:
    first = ctx.is_channels_first(*ctx.inputs)
    axis = ctx.options.axis % len(ctx.shape(ctx.outputs[0]))
    parts = [ctx.tensor(index, first) for index in ctx.inputs]
    ctx.define(ctx.node("Concat", *parts, axis=TO_NHWC[axis] if first else axis), first)


def pack(ctx: TfliteImporter) -> None:
    axis = ctx.number([ctx.options.axis])
    parts = [ctx.rearranged(ctx.tensor(index), "Unsqueeze", axis) for index in ctx.inputs]
    ctx.define(ctx.node("Concat", *parts, axis=ctx.options.axis))


def pad(ctx: TfliteImporter) -> None:
    index, amounts = ctx.inputs[0], ctx.values(1)
    first, mirrored = ctx.is_channels_first(index), ctx.file.operator_name(ctx.op) == "MIRROR_PAD"
    if mirrored and ctx.options.mode != _REFLECT and amounts.max() > 1:
        raise ctx.refuse("symmetric padding of more than one element")
    mode = "constant" if not mirrored else "reflect" if ctx.options.mode == _REFLECT else "edge"
    pads = ctx.number((amounts[list(TO_NCHW)] if first else amounts).T.ravel())
    fill = [ctx.tensor(value) for value in ctx.inputs[2:] if value >= 0]
    ctx.define(ctx.node("Pad", ctx.tensor(index, first), pads, *fill, mode=mode), first)


def _slice(ctx: TfliteImporter, index: int, ranges: list[range], position: int = 0) -> None:
    """One range for each axis of the input. The output may drop or add axes of size 1."""
    result = ctx.shape(ctx.outputs[position])
    same_shape = result == tuple(map(len, ranges))
    first = ctx.is_channels_first(index) and same_shape
    ranges = [ranges[axis] for axis in TO_NCHW] if first else ranges
    limits = np.array([(r.start, r.stop if r.stop >= 0 else -(2**62), r.step) for r in ranges])
    starts, ends, steps = (ctx.number(column) for column in limits.T)
    value = ctx.node(
        "Slice", ctx.tensor(index, first), starts, ends, ctx.number(range(len(ranges))), steps
    )
    ctx.define(value, first, position, shape=None if same_shape else result)


def slice_(ctx: TfliteImporter) -> None:
    sizes = zip(ctx.values(1).tolist(), ctx.shape(ctx.outputs[0]), strict=True)
    _slice(ctx, ctx.inputs[0], [range(start, start + size) for start, size in sizes])


def strided_slice(ctx: TfliteImporter) -> None:
    options, shape = ctx.options, ctx.shape(ctx.inputs[0])
    picks: list[slice | None] = []
    for i, (begin, end, step) in enumerate(
        zip(*(ctx.values(n).tolist() for n in (1, 2, 3)), strict=True)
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
    _slice(ctx, ctx.inputs[0], [range(size)[pick] for size, pick in zip(shape, given, strict=True)])


def reverse(ctx: TfliteImporter) -> None:
    shape = ctx.shape(ctx.inputs[0])
    axes = (ctx.values(1).ravel() % len(shape)).tolist()
    ranges = [range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(shape)]
    _slice(ctx, ctx.inputs[0], ranges)


def split(ctx: TfliteImporter) -> None:
    """SPLIT, SPLIT_V and UNPACK, as a Slice for each output."""
    name = ctx.file.operator_name(ctx.op)
    index = ctx.inputs[name == "SPLIT"]
    shape = ctx.shape(index)
    axis = (
        ctx.options.axis
        if name == "UNPACK"
        else int(ctx.values(0 if name == "SPLIT" else 2).item())
    )
    start = 0
    for position, output in enumerate(ctx.outputs):
        size = 1 if name == "UNPACK" else ctx.shape(output)[axis]
        ranges = [range(length) for length in shape]
        ranges[axis], start = range(start, start + size), start + size
        _slice(ctx, index, ranges, position)


def gather(ctx: TfliteImporter) -> None:
    if ctx.options.batchDims:
        raise ctx.refuse("batch dimensions")
    ctx.define(ctx.node("Gather", *map(ctx.tensor, ctx.inputs), axis=ctx.options.axis))


def tile(ctx: TfliteImporter) -> None:
    ctx.define(ctx.node("Tile", ctx.tensor(ctx.inputs[0]), ctx.number(ctx.values(1))))


def broadcast_to(ctx: TfliteImporter) -> None:
    ctx.define(ctx.node("Expand", ctx.tensor(ctx.inputs[0]), ctx.number(ctx.shape(ctx.outputs[0]))))


def _blocks(ctx: TfliteImporter) -> tuple[list[int], Array]:
    """The block's sizes, and the padding or cropping of every axis."""
    amounts = np.zeros((len(ctx.shape(ctx.inputs[0])), 2), int)
    amounts[1 : len(ctx.values(1)) + 1] = ctx.values(2)
    return ctx.values(1).tolist(), amounts


def space_to_batch(ctx: TfliteImporter) -> None:
    block, amounts = _blocks(ctx)
    result, count = ctx.shape(ctx.outputs[0]), len(block)
    x = ctx.node("Pad", ctx.tensor(ctx.inputs[0]), ctx.number(amounts.T.ravel()))
    x = ctx.with_codes_of(ctx.inputs[0], x)
    split_axes = [size for pair in zip(result[1:], block, strict=False) for size in pair]
    x = ctx.rearranged(x, "Reshape", ctx.number([ctx.shape(ctx.inputs[0])[0], *split_axes, -1]))
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    ctx.define(ctx.rearranged(x, "Transpose", perm=order), shape=result)


def batch_to_space(ctx: TfliteImporter) -> None:
    block, crops = _blocks(ctx)
    shape, result, count = ctx.shape(ctx.inputs[0]), ctx.shape(ctx.outputs[0]), len(block)
    view = [*block, result[0], *shape[1 : count + 1], -1]
    order = [count, *(axis for i in range(count) for axis in (count + 1 + i, i)), 2 * count + 1]
    x = ctx.rearranged(ctx.tensor(ctx.inputs[0]), "Reshape", ctx.number(view))
    x = ctx.rearranged(x, "Transpose", perm=order)
    x = ctx.rearranged(x, "Reshape", ctx.number(np.add(result, crops.sum(1))))
    ctx.define(ctx.node("Slice", x, ctx.number(crops[:, 0]), ctx.number(crops[:, 0] + result)))
