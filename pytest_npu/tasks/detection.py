"""Detection: decoders, mean average precision, and how many boxes two models agree on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import numpy as np

from pytest_npu.config.schema import Evaluation
from pytest_npu.data.dataset import Sample
from pytest_npu.data.hooks import Hook
from pytest_npu.data.labels import Labels
from pytest_npu.data.preprocessing import Canvas, Geometry
from pytest_npu.data.sources import Item
from pytest_npu.errors import InputError, format_list
from pytest_npu.results import Metrics
from pytest_npu.results.metrics import SOURCE_SUFFIX, source_score
from pytest_npu.tasks.base import (
    ClassHits,
    Flips,
    ResampledRatio,
    Resampler,
    Scorer,
    check_class_count,
    class_indices,
    class_name,
    label_error,
    scored_name,
    scored_output,
)
from pytest_npu.tasks.boxes import (
    Boxes,
    Precision,
    average_precision,
    precision_drops,
    same_class_iou,
    suppress,
)
from pytest_npu.tasks.custom import WatchedCopies
from pytest_npu.tensors import Array, Tensors, shape_text

SCORE_THRESHOLD = 0.01
HOOK_NMS_IOU = 0.45
CONFIDENT = 0.25
_LEAST_MAP50 = 0.01


class Detection(Scorer):
    def __init__(self, spec: Evaluation, labels: Labels | None, folder: Path) -> None:
        assert spec.decode is not None
        self._spec, self._labels = spec, labels
        self._decoder = DECODERS.get(spec.decode) or Hook(
            spec.decode, folder, ("evaluation", "decode")
        )
        self._classes: int | None = None
        self._true: list[Boxes] = []
        self._detected: dict[str, list[Boxes]] = {SOURCE_SUFFIX: [], "": []}
        self._matched = self._confident = 0
        self._resampler, self._disagreement, self.flips = Resampler(), ResampledRatio(), Flips()
        self._weights: list[Array] = []
        self._class_hits, self.scored = ClassHits(), set()

    def _candidates(self, outputs: Tensors, canvas: Canvas) -> Boxes:
        if not isinstance(self._decoder, Hook):
            corners, scores = self._decoder.decode(outputs, canvas, self._spec)
            self.scored.update(self._decoder.reads(outputs, self._spec))
            self._classes = scores.shape[1]
            check_class_count(self._labels, scores.shape[1], self._spec.label_offset)
            return Boxes(corners, scores.argmax(1), scores.max(1))
        size = canvas.width, canvas.height
        result = self._decoder(WatchedCopies(outputs, self.scored), size=size)
        try:
            corners, scores, classes = map(np.asarray, result)
            count = len(scores)
            if (classes != classes.astype(int)).any():
                raise ValueError("scores in the place of classes")
            return Boxes(
                corners.astype(float).reshape(count, 4),
                classes.astype(int).reshape(count),
                scores.astype(float).reshape(count),
            )
        except (TypeError, ValueError):
            raise self._decoder.error(
                "should return boxes [N, 4], scores [N], classes [N]"
            ) from None

    def _detections(self, outputs: Tensors, geometry: Geometry) -> Boxes:
        spec = self._spec
        boxes = self._candidates(outputs, geometry.canvas)
        least = SCORE_THRESHOLD if spec.score_threshold is None else spec.score_threshold
        boxes = boxes[(boxes.scores > least) & np.isfinite(boxes.corners).all(1)]
        corners = (boxes.corners - geometry.offset * 2) / (geometry.scale * 2)
        boxes = Boxes(corners.clip(0, geometry.size * 2), boxes.classes, boxes.scores)
        usual = HOOK_NMS_IOU if isinstance(self._decoder, Hook) else self._decoder.nms_iou
        return suppress(boxes, usual if spec.nms_iou is None else spec.nms_iou, spec.max_detections)

    def add(self, sample: Sample, reference: Tensors, tested: Tensors, label: Item | None) -> None:
        if sample.geometry is None:
            raise InputError(
                "detection needs an input that is an image", key=("evaluation", "task")
            )
        pair = [self._detections(outputs, sample.geometry) for outputs in (reference, tested)]
        confident = [boxes[boxes.scores >= CONFIDENT] for boxes in pair]
        # A box whose score is just under the threshold on one side still counts as agreeing.
        kept, confirmed = (
            _count_among(ours, theirs[theirs.scores >= CONFIDENT / 2])
            for ours, theirs in zip(confident, pair[::-1], strict=True)
        )
        before, after = (len(boxes.scores) for boxes in confident)
        self._matched += kept + confirmed
        self._confident += before + after
        weights, unmatched = self._resampler.next_weights(), before + after - kept - confirmed
        self._disagreement.add(weights, unmatched, before + after)
        if label is None:
            tested_text = f"{kept} of them, and {after - confirmed} more"
            self.flips.add(sample.name, unmatched, f"boxes: {before}", tested_text)
            return
        true = self._label_boxes(sample, sample.geometry, label)
        self._true.append(true)
        self._weights.append(weights)
        for detected, boxes in zip(self._detected.values(), pair, strict=True):
            detected.append(boxes)
        self._note_flip(sample, true, confident)
        objects, nearly_confident = true[true.scores == 0], pair[1][pair[1].scores >= CONFIDENT / 2]
        source, other = (_classes_hit(objects, side) for side in (confident[0], nearly_confident))
        for index in source | other:
            self._class_hits.add(index, index in source, index in other)

    def lost_classes(self) -> list[str]:
        return self._class_hits.lost(
            lambda index: class_name(index, self._labels, self._classes, self._spec.label_offset)
        )

    def _note_flip(self, sample: Sample, true: Boxes, confident: list[Boxes]) -> None:
        objects, net_hits, texts = true[true.scores == 0], [], []
        for boxes in confident:
            hits = _count_among(objects, boxes)
            false = len(boxes.scores) - _count_among(boxes, true)
            net_hits.append(hits - false)
            texts.append(f"{hits} of {len(objects.scores)} objects, {false} false")
        self.flips.add(sample.name, net_hits[0] - net_hits[1], *texts)

    def _label_boxes(self, sample: Sample, geometry: Geometry, label: Item) -> Boxes:
        if not isinstance(label, dict) or not {"boxes", "classes"} <= label.keys():
            raise label_error(sample, "should be a mapping with `boxes` and `classes`")
        classes = class_indices(
            sample, label["classes"].ravel(), self._classes, self._spec.label_offset
        )
        are_numbers = label["boxes"].dtype.kind in "fiu" and np.isfinite(label["boxes"]).all()
        if not are_numbers or label["boxes"].size != 4 * len(classes):
            raise label_error(sample, "should have one box (x1, y1, x2, y2) for each class")
        if (np.diff(label["boxes"].astype(float).reshape(-1, 2, 2), axis=1) < 0).any():
            raise label_error(sample, "has a box that is not (x1, y1, x2, y2)")
        crowd = label.get("crowd", np.zeros_like(classes)).ravel()
        if len(crowd) != len(classes):
            raise label_error(sample, "should have one `crowd` flag for each box")
        width, height = geometry.size
        if "size" in label and label["size"].tolist() != [width, height]:
            size = "×".join(f"{side:g}" for side in label["size"])
            raise label_error(sample, f"is for an image of {size} pixels, not {width}×{height}")
        corners = label["boxes"].reshape(-1, 4) * (
            geometry.size * 2 if label.get("relative", False) else 1.0
        )
        return Boxes(corners, classes, crowd.astype(int))

    @cached_property
    def _precision(self) -> dict[str, Precision]:
        if not self._true:
            return {}
        sides = {}
        for suffix, detected in self._detected.items():
            if (precision := average_precision(self._true, detected)) is None:
                raise InputError("the labels have no object", key=("evaluation", "labels"))
            sides[suffix] = precision
        return sides

    def metrics(self) -> Metrics:
        figures: Metrics = {}
        for suffix, precision in self._precision.items():
            figures |= {f"map{suffix}": precision.map, f"map50{suffix}": precision.map50}
        return figures | ({"agreement": self._matched / self._confident} if self._confident else {})

    def resampled(self) -> dict[str, Array]:
        drops = {"agreement": self._disagreement.ratios()} if self._confident else {}
        if self._precision:
            source, tested = (side.matches for side in self._precision.values())
            weights = np.stack(self._weights, 1)
            drops["map"], drops["map50"] = precision_drops(source, tested, weights)
        return drops

    def at_chance(self) -> str | None:
        map50 = source_score("map50", self.metrics())
        return (
            f"map50 is {map50:.4f} on {len(self._true)} samples" if map50 < _LEAST_MAP50 else None
        )


def _count_among(boxes: Boxes, others: Boxes) -> int:
    """How many of the boxes overlap one of the others by half."""
    return int((same_class_iou(boxes, others) >= 0.5).any(1).sum())


def _classes_hit(objects: Boxes, detected: Boxes) -> set[int]:
    return set(objects.classes[(same_class_iou(objects, detected) >= 0.5).any(1)].tolist())


_STRIDES = (8, 16, 32, 64)


@dataclass(frozen=True)
class Decoder:
    decode: Callable[[Tensors, Canvas, Evaluation], tuple[Array, Array]]
    """Gives corners [N, 4] and scores [N, classes]."""
    nms_iou: float
    reads: Callable[[Tensors, Evaluation], list[str]] = lambda outputs, spec: [
        scored_name(spec, outputs)
    ]
    """Gives the names of the outputs that it decodes."""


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


_TWO_OUTPUTS = "two outputs, boxes [1, N, 4] and scores [1, N, classes] (`output` names the scores)"


def _boxes_and_scores(outputs: Tensors, spec: Evaluation) -> list[str]:
    coordinates = [n for n, v in outputs.items() if v.shape[-1:] == (4,) and n != spec.output]
    others = [spec.output] if spec.output else [n for n in outputs if n not in coordinates]
    if len(coordinates) != 1 or len(others) != 1 or others[0] not in outputs:
        raise _wrong_shape(_TWO_OUTPUTS, outputs)
    return [*coordinates, *others]


def boxes(outputs: Tensors, canvas: Canvas, spec: Evaluation) -> tuple[Array, Array]:
    corners, scores = (outputs[name] for name in _boxes_and_scores(outputs, spec))
    corners = corners.reshape(-1, 4)
    if len(corners) not in scores.shape[:2]:
        raise _wrong_shape(_TWO_OUTPUTS, outputs)
    classes = scores.size // len(corners) if len(corners) else scores.shape[-1] or 1
    # With one score a box, a second output of that shape has the classes, which would be lost.
    has_class_output = classes == 1 and sum(v.shape == scores.shape for v in outputs.values()) > 1
    if has_class_output or classes <= spec.background_class:
        raise _wrong_shape(_TWO_OUTPUTS, outputs)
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
    "boxes": Decoder(boxes, nms_iou=0.45, reads=_boxes_and_scores),
}
