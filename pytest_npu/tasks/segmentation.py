"""Mean intersection over union, from one confusion matrix over all samples."""

from collections import defaultdict
from math import ceil, floor
from pathlib import Path

import numpy as np

from pytest_npu.config.schema import Evaluation
from pytest_npu.data.dataset import Sample
from pytest_npu.data.labels import Labels
from pytest_npu.data.preprocessing import Geometry
from pytest_npu.data.sources import Item
from pytest_npu.errors import InputError
from pytest_npu.results import Metrics
from pytest_npu.results.metrics import SOURCE_SUFFIX
from pytest_npu.tasks.base import (
    RESAMPLES,
    ClassHits,
    Flips,
    ResampledRatio,
    Resampler,
    Scorer,
    class_indices,
    class_name,
    label_error,
    ratio,
    scored_name,
    scored_output,
)
from pytest_npu.tensors import Array, Tensors, shape_text

_MAX_CLASSES = 2**15
_LEAST_KAPPA = 0.05
_FOUND_IOU = 0.3  # of a class in one image
_LEAST_FLIP = 0.01  # of an image's pixels; some at an edge nearly always differ


class Segmentation(Scorer):
    def __init__(self, spec: Evaluation, labels: Labels | None, folder: Path) -> None:
        self._spec, self._labels = spec, labels
        self._class_hits, self.scored = ClassHits(), set()
        self._classes: int | None = None
        self._agreeing = self._pixels = 0
        self._has_masks = False
        # By class: the pixels that are right, those predicted, and those labelled.
        self._counts = {
            suffix: np.zeros((3, _MAX_CLASSES), np.int64) for suffix in (SOURCE_SUFFIX, "")
        }
        self._resampler, self.flips = Resampler(), Flips()
        self._disagreement, self._pixel_drop = ResampledRatio(), ResampledRatio()
        # By class, in each resample: the source's intersection and union, then the tested one's.
        self._overlaps: dict[int, Array] = defaultdict(lambda: np.zeros((2, 2, RESAMPLES)))

    def _class_map(self, outputs: Tensors, geometry: Geometry | None) -> Array:
        output = scored_output(self._spec, outputs)
        scores = output[0] if output.ndim > 2 and len(output) == 1 else output
        if scores.ndim == 3:
            scores = np.moveaxis(scores, _class_axis(scores, geometry), 0)
            if len(scores) > 1:
                self._classes = len(scores)
                return _best_class(scores)
            scores = scores[0]
        if scores.ndim == 2 and scores.dtype.kind != "f":
            return scores.astype(np.int64).clip(0, _MAX_CLASSES - 1)
        if scores.ndim == 2 and self._spec.score_threshold is not None:
            self._classes = 2
            return (scores > self._spec.score_threshold).astype(np.int64)
        advice = "; for one score a pixel, set `score_threshold`" if scores.ndim == 2 else ""
        raise InputError(
            f"an output of shape {shape_text(output.shape)} is not a map of class scores{advice}",
            key=("evaluation", "task"),
        )

    def add(self, sample: Sample, reference: Tensors, tested: Tensors, label: Item | None) -> None:
        maps = [self._class_map(outputs, sample.geometry) for outputs in (reference, tested)]
        self.scored.add(scored_name(self._spec, tested))
        same = _without_padding(maps[0] == maps[1], sample.geometry)
        agreeing, weights = int(same.sum()), self._resampler.next_weights()
        self._agreeing += agreeing
        self._pixels += same.size
        self._disagreement.add(weights, same.size - agreeing, same.size)
        if label is None:
            self._note_flip(sample, same.size, agreeing, same.size)
            return
        self._has_masks = True
        if isinstance(label, dict) or label.squeeze().ndim != 2:
            raise label_error(sample, "is not a mask of class indices")
        mask = label.squeeze()
        rows, columns = (_nearest(mask, maps[0], sample, axis) for axis in (0, 1))
        scored = (rows >= 0)[:, None] & (columns >= 0) & (mask != self._spec.ignore_label)
        true = class_indices(sample, mask[scored], self._classes, self._spec.label_offset)
        cells = (rows[:, None] * maps[0].shape[1] + columns)[scored]
        in_sample = _class_counts(true, [class_map.take(cells) for class_map in maps])
        size = in_sample.shape[-1]
        for counts, own in zip(self._counts.values(), in_sample, strict=True):
            counts[:, :size] += own
        right, union = in_sample[:, 0], in_sample[:, 1] + in_sample[:, 2] - in_sample[:, 0]
        overlaps = np.stack([right, union], 1)
        for kind in np.flatnonzero(union.any(0)).tolist():
            self._overlaps[kind] += overlaps[..., kind, None] * weights
            # The tested model needs half as much, so that a class near the threshold is not lost.
            source_iou, iou = right[:, kind] / np.maximum(union[:, kind], 1)
            self._class_hits.add(kind, source_iou >= _FOUND_IOU, iou >= _FOUND_IOU / 2)
        before, after = right.sum(1).tolist()
        self._pixel_drop.add(weights, before - after, true.size)
        self._note_flip(sample, before, after, true.size)

    def _note_flip(self, sample: Sample, before: int, after: int, pixels: int) -> None:
        if pixels and abs(before - after) >= _LEAST_FLIP * pixels:
            texts = (f"{right / pixels:.1%} of pixels" for right in (before, after))
            self.flips.add(sample.name, (before - after) / pixels, *texts)

    def metrics(self) -> Metrics:
        figures = {"agreement": self._agreeing / self._pixels}
        if self._has_masks and not self._counts[""][2].any():
            raise InputError(
                f"every pixel of the masks is {self._spec.ignore_label}, the `ignore_label`",
                key=("evaluation", "labels"),
            )
        for suffix, (right, predicted, labelled) in self._counts.items():
            if labelled.any():
                union = predicted + labelled - right
                # A class that only the source predicts counts against both models. Otherwise
                # losing it would raise the mean, and hide a loss in the other classes.
                counted = (union > 0) | (self._counts[SOURCE_SUFFIX][1] > 0)
                iou = right[counted] / np.maximum(union[counted], 1)
                figures[f"miou{suffix}"] = float(iou.mean())
                figures[f"pixel_accuracy{suffix}"] = float(right.sum() / labelled.sum())
        return figures

    def resampled(self) -> dict[str, Array]:
        drops = {"agreement": self._disagreement.ratios()}
        if self._has_masks:
            sums, classes = np.zeros((2, 2, RESAMPLES))
            for overlaps in self._overlaps.values():
                right, union = overlaps[:, 0], overlaps[:, 1]
                sums += right / np.maximum(union, 1)
                classes += (union > 0) | (union[0] > 0)
            before, after = ratio(sums, classes)
            drops |= {"miou": before - after, "pixel_accuracy": self._pixel_drop.ratios()}
        return drops

    def lost_classes(self) -> list[str]:
        return self._class_hits.lost(
            lambda index: class_name(index, self._labels, self._classes, self._spec.label_offset)
        )

    def at_chance(self) -> str | None:
        right, predicted, labelled = self._counts[SOURCE_SUFFIX]
        if not self._pixels or np.count_nonzero(labelled) < 2:
            ignored = self._spec.ignore_label
            single = f"the masks have a single class, apart from the `ignore_label` {ignored}"
            return single if labelled.any() else None
        accuracy = right.sum() / labelled.sum()
        chance = (predicted / labelled.sum()) @ (labelled / labelled.sum())
        if accuracy - chance > _LEAST_KAPPA * (1 - chance):
            return None
        return f"pixel accuracy is {accuracy:.3f}, where guessing gives {chance:.3f}"


def _class_counts(true: Array, predictions: list[Array]) -> Array:
    """For each prediction and class: the pixels that are right, predicted and labelled."""
    size = 1 + max(int(values.max(initial=0)) for values in (true, *predictions))
    labelled = np.bincount(true, minlength=size)
    counts = []
    for predicted in predictions:
        wrong = np.flatnonzero(predicted != true)  # far fewer to count than the right ones
        missed, false = (np.bincount(side[wrong], minlength=size) for side in (true, predicted))
        counts.append([labelled - missed, labelled - missed + false, labelled])
    return np.array(counts)


def _best_class(scores: Array) -> Array:
    """As argmax(0), which is several times slower along an outer axis."""
    if len(scores) > 255 or not scores.flags.c_contiguous:
        return np.asarray(scores.argmax(0))
    countdown = np.arange(len(scores), dtype=np.uint8)[::-1][:, None, None]
    return np.asarray(len(scores) - 1 - ((scores == scores.max(0)) * countdown).max(0), np.int64)


def _class_axis(scores: Array, geometry: Geometry | None) -> int:
    """The axis of the classes: as in the input, unless only the other layout has its size."""
    if geometry is None:
        return 0
    canvas = geometry.canvas
    size = canvas.height, canvas.width
    first, last = scores.shape[1:] == size, scores.shape[:2] == size
    return 0 if (first if first != last else canvas.channels_first) else 2


def _without_padding(pixels: Array, geometry: Geometry | None) -> Array:
    """Removes a letterbox's padding, on which two models nearly always agree."""
    if geometry is None:
        return pixels

    def span(xy: int, side: int) -> slice:
        start = geometry.offset[xy]
        stop, ratio = start + geometry.size[xy] * geometry.scale[xy], pixels.shape[1 - xy] / side
        return slice(max(floor(start * ratio + 1e-6), 0), ceil(stop * ratio - 1e-6))

    return pixels[span(1, geometry.canvas.height), span(0, geometry.canvas.width)]


def _nearest(mask: Array, class_map: Array, sample: Sample, axis: int) -> Array:
    """For each row or column of the mask, the model's; -1 where it was cropped away."""
    position = (np.arange(mask.shape[axis]) + 0.5) / mask.shape[axis]
    if geometry := sample.geometry:
        width, height = geometry.size
        if abs(mask.shape[1] * height / (mask.shape[0] * width) - 1) > 0.05:
            size = f"{mask.shape[1]}×{mask.shape[0]}"
            raise label_error(sample, f"is {size} pixels, but the image is {width}×{height}")
        xy, canvas = 1 - axis, (geometry.canvas.height, geometry.canvas.width)
        position = (
            position * geometry.size[xy] * geometry.scale[xy] + geometry.offset[xy]
        ) / canvas[axis]
    return np.where((position >= 0) & (position < 1), position * class_map.shape[axis], -1).astype(
        int
    )
