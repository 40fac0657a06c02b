"""From a detector's outputs to candidate boxes, in pixels of the model's input."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from pytest_npu.config.schema import Evaluation
from pytest_npu.data.preprocessing import Canvas
from pytest_npu.errors import InputError, format_list
from pytest_npu.tasks.base import scored_output
from pytest_npu.tensors import Array, Tensors, shape_text

_STRIDES = (8, 16, 32, 64)


@dataclass(frozen=True)
class Decoder:
    decode: Callable[[Tensors, Canvas, Evaluation], tuple[Array, Array]]
    """Gives corners [N, 4] and scores [N, classes]."""
    nms_iou: float


def _wrong_shape(expected: str, outputs: Tensors) -> InputError:
    given = format_list(f"'{name}' {shape_text(value.shape)}" for name, value in outputs.items())
    return InputError(f"this decoder takes {expected}, not {given}", key=("evaluation", "decode"))


def _corners(centres: Array, sizes: Array) -> Array:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _in_pixels(corners: Array, canvas: Canvas, spec: Evaluation) -> Array:
    if spec.box_units != "fractions":
        return corners
    return np.asarray(corners * ([canvas.width, canvas.height] * 2))


def cell_counts(canvas: Canvas) -> list[int]:
    """How many cells a YOLO head has with one stride, with two, and so on."""
    return list(accumulate(-(-canvas.height // s) * -(-canvas.width // s) for s in _STRIDES))


def _table(
    outputs: Tensors, canvas: Canvas, spec: Evaluation, fixed_columns: int, expected: str
) -> Array:
    """One row for each candidate."""
    output = scored_output(spec, outputs)
    if output.ndim != 3 or len(output) != 1:
        raise _wrong_shape(expected, outputs)
    table: Array = output[0].T if fixed_columns == 4 else output[0]
    usual = [anchors * cells for cells in cell_counts(canvas)[2:] for anchors in (1, 3)]
    transposed = table.shape[1] in usual and len(table) not in usual and len(table) < table.shape[1]
    if table.shape[1] <= fixed_columns or transposed:
        raise _wrong_shape(expected, outputs)
    return table


def yolox(outputs: Tensors, canvas: Canvas, spec: Evaluation) -> tuple[Array, Array]:
    expected = "[1, cells, 5 + classes], with the cells of strides 8, 16 and 32"
    rows = _table(outputs, canvas, spec, 5, expected)
    grids = [np.indices((-(-canvas.height // s), -(-canvas.width // s))) for s in _STRIDES]
    if len(rows) not in cell_counts(canvas):
        raise _wrong_shape(expected, outputs)
    cells = np.vstack([grid[::-1].reshape(2, -1).T for grid in grids])[: len(rows)]
    strides = np.repeat(_STRIDES, [grid[0].size for grid in grids])[: len(rows), None]
    sizes = np.exp(np.minimum(rows[:, 2:4], 20)) * strides
    return _corners((rows[:, :2] + cells) * strides, sizes), rows[:, 4:5] * rows[:, 5:]


def yolov5(outputs: Tensors, canvas: Canvas, spec: Evaluation) -> tuple[Array, Array]:
    rows = _table(outputs, canvas, spec, 5, "[1, boxes, 5 + classes]")
    return _in_pixels(_corners(rows[:, :2], rows[:, 2:4]), canvas, spec), rows[:, 4:5] * rows[:, 5:]


def yolov8(outputs: Tensors, canvas: Canvas, spec: Evaluation) -> tuple[Array, Array]:
    rows = _table(outputs, canvas, spec, 4, "[1, 4 + classes, boxes]")
    return _in_pixels(_corners(rows[:, :2], rows[:, 2:4]), canvas, spec), rows[:, 4:]


def boxes(outputs: Tensors, canvas: Canvas, spec: Evaluation) -> tuple[Array, Array]:
    expected = "two outputs, boxes [1, N, 4] and scores [1, N, classes] (`output` names the scores)"
    coordinates = [n for n, v in outputs.items() if v.shape[-1:] == (4,) and n != spec.output]
    others = [spec.output] if spec.output else [n for n in outputs if n not in coordinates]
    if len(coordinates) != 1 or len(others) != 1 or others[0] not in outputs:
        raise _wrong_shape(expected, outputs)
    corners, scores = outputs[coordinates[0]].reshape(-1, 4), outputs[others[0]]
    if len(corners) not in scores.shape[:2]:
        raise _wrong_shape(expected, outputs)
    classes = scores.size // len(corners) if len(corners) else scores.shape[-1] or 1
    # With one score a box, a second output of that shape has the classes, which would be lost.
    has_class_output = classes == 1 and sum(v.shape == scores.shape for v in outputs.values()) > 1
    if has_class_output or classes <= spec.background_class:
        raise _wrong_shape(expected, outputs)
    scores = scores.reshape(len(corners), classes)
    if spec.box_format == "cxcywh":
        corners = _corners(corners[:, :2], corners[:, 2:])
    elif spec.box_format == "yxyx":
        corners = corners[:, [1, 0, 3, 2]]
    return _in_pixels(corners, canvas, spec), scores[:, int(spec.background_class) :]


DECODERS = {
    "yolox": Decoder(yolox, nms_iou=0.65),
    "yolov5": Decoder(yolov5, nms_iou=0.6),
    "yolov8": Decoder(yolov8, nms_iou=0.7),
    "boxes": Decoder(boxes, nms_iou=0.45),
}
