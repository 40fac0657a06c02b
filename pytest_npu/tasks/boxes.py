"""Sets of boxes: overlap, suppression, and COCO's average precision with its bootstrap."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_npu.errors import missing_extra
from pytest_npu.tasks.base import ratio
from pytest_npu.tensors import Array

_SUPPRESSED_AT_ONCE = 128
_NEARLY_A_HIT = 0.49  # COCO asks for an IoU of 0.5 or more


@dataclass(frozen=True)
class Boxes:
    corners: Array
    classes: Array
    scores: Array  # for labels: 1 for a crowd region, else 0

    def __getitem__(self, chosen: Array) -> "Boxes":
        return Boxes(self.corners[chosen], self.classes[chosen], self.scores[chosen])


def same_class_iou(a: Boxes, b: Boxes) -> Array:
    def area(x1: Array, y1: Array, x2: Array, y2: Array) -> Array:
        return np.asarray(np.maximum(x2 - x1, 0) * np.maximum(y2 - y1, 0))

    alike = a.classes[:, None] == b.classes
    rows, columns = np.nonzero(alike)
    first, second = a.corners.T.take(rows, 1), b.corners.T.take(columns, 1)
    shared = area(*np.maximum(first[:2], second[:2]), *np.minimum(first[2:], second[2:]))
    iou = np.zeros(alike.shape)
    iou[alike] = shared / np.maximum(area(*first) + area(*second) - shared, 1e-12)
    return iou


def suppress(boxes: Boxes, iou: float, limit: int) -> Boxes:
    """Non-maximum suppression within each class. Tied scores rank by lowest index."""
    order, kept = np.argsort(-boxes.scores, kind="stable"), list[int]()
    for start in range(0, len(order), _SUPPRESSED_AT_ONCE):
        if len(kept) >= limit:
            break
        block = order[start : start + _SUPPRESSED_AT_ONCE]
        block = block[(same_class_iou(boxes[np.array(kept, int)], boxes[block]) <= iou).all(0)]
        spares, alive = same_class_iou(boxes[block], boxes[block]) <= iou, np.ones(len(block), bool)
        for rank, index in enumerate(block.tolist()):
            if alive[rank]:
                kept.append(index)
                alive &= spares[rank]
    return boxes[np.array(kept[:limit], int)]


@dataclass(frozen=True)
class ClassMatches:
    """The detections of one class, best score first."""

    objects: Array  # the image of each labelled object
    images: Array  # the image of each detection
    hit: Array  # [IoU thresholds, detections]
    ignored: Array  # likewise: it lies in a crowd

    def ranks_like(self, other: "ClassMatches") -> bool:
        """Whether both rank their hits alike. Misses after the last hit make no difference."""
        ends = [np.flatnonzero(side.hit.any(0)).max(initial=-1) + 1 for side in (self, other)]
        parts = (self.images, other.images), (self.hit, other.hit), (self.ignored, other.ignored)
        return all(np.array_equal(a[..., : ends[0]], b[..., : ends[1]]) for a, b in parts)


@dataclass(frozen=True)
class Precision:
    map: float
    map50: float
    matches: dict[int, ClassMatches]  # of the classes that have objects


def average_precision(labels: Sequence[Boxes], detected: Sequence[Boxes]) -> Precision | None:
    """COCO's average precision; None if the labels have no object."""
    try:
        from pycocotools.cocoeval import COCOeval
    except ModuleNotFoundError:
        raise missing_extra("mAP", "detection") from None
    detected = _down_to_the_last_hits(labels, detected)
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_as_coco(labels, "iscrowd"), _as_coco(detected, "score"), "bbox")
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, np.inf]], ["all"]
        evaluation.params.maxDets = [max(len(boxes.scores) for boxes in detected) + 1]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"]
    if not (precision >= 0).any():
        return None
    by_class: dict[int, list[dict[str, Any]]] = {}
    for image in filter(None, evaluation.evalImgs):
        by_class.setdefault(int(image["category_id"]), []).append(image)
    matches = {kind: _class_matches(images) for kind, images in by_class.items()}
    return Precision(
        map=float(precision[precision >= 0].mean()),
        map50=float(precision[0][precision[0] >= 0].mean()),
        matches={kind: m for kind, m in matches.items() if len(m.objects)},
    )


def _down_to_the_last_hits(labels: Sequence[Boxes], detected: Sequence[Boxes]) -> list[Boxes]:
    """Drops the misses below each class's last hit: they change no precision, and cost time."""
    lowest: dict[int, float] = {}
    for true, boxes in zip(labels, detected, strict=True):
        near = boxes[same_class_iou(boxes, true).max(1, initial=0) >= _NEARLY_A_HIT]
        for kind, score in zip(near.classes.tolist(), near.scores.tolist(), strict=True):
            lowest[kind] = min(score, lowest.get(kind, score))
    return [
        boxes[boxes.scores >= [lowest.get(kind, np.inf) for kind in boxes.classes.tolist()]]
        for boxes in detected
    ]


def _class_matches(images: Sequence[dict[str, Any]]) -> ClassMatches:
    """Joins COCOeval's matches on each image."""
    ids = [image["image_id"] for image in images]
    order = np.argsort(-np.concatenate([image["dtScores"] for image in images]), kind="stable")
    matched, ignored = (
        np.hstack([image[key] != 0 for image in images])[:, order]
        for key in ("dtMatches", "dtIgnore")
    )
    return ClassMatches(
        objects=np.repeat(ids, [np.count_nonzero(image["gtIgnore"] == 0) for image in images]),
        images=np.repeat(ids, [len(image["dtScores"]) for image in images])[order],
        hit=matched & ~ignored,
        ignored=ignored,
    )


def _as_coco(images: Sequence[Boxes], score_key: str) -> Any:
    from pycocotools.coco import COCO

    annotations: list[dict[str, Any]] = []
    for image, boxes in enumerate(images):
        rows = zip(
            boxes.corners.tolist(), boxes.classes.tolist(), boxes.scores.tolist(), strict=True
        )
        for (x1, y1, x2, y2), category, score in rows:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image,
                    "category_id": category,
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "area": max((x2 - x1) * (y2 - y1), 0),
                    "iscrowd": 0,
                    score_key: score,
                }
            )
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": c} for c in sorted({a["category_id"] for a in annotations})],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco


_RECALLS = np.linspace(0, 1, 101)  # COCO's
_AT_ONCE = 2**17  # detections times resamples


def precision_drops(
    source: dict[int, ClassMatches], tested: dict[int, ClassMatches], weights: Array
) -> tuple[Array, Array]:
    """The drops in mAP and in mAP50. `weights` is [resamples, images]."""
    drops, classes = np.zeros((2, len(weights))), np.zeros(len(weights))
    for kind, ours in source.items():
        theirs = tested[kind]
        step = max(_AT_ONCE // max(len(ours.images), len(theirs.images), len(ours.objects)), 1)
        alike = ours.ranks_like(theirs)  # as most classes do at convert
        for start in range(0, len(weights), step):
            part = slice(start, start + step)
            objects = weights[part][:, ours.objects].sum(1)
            classes[part] += objects > 0
            if not alike:
                before, after = (_precision(m, weights[part], objects) for m in (ours, theirs))
                drops[:, part] += (before - after).mean(0), before[0] - after[0]
    return ratio(drops[0], classes), ratio(drops[1], classes)


def _precision(matches: ClassMatches, weights: Array, objects: Array) -> Array:
    """[IoU thresholds, resamples]. Only at a hit can precision be the best for its recall."""
    weight = weights[:, matches.images]
    ranks = weight.cumsum(1, dtype=np.int32)
    precision = np.zeros((len(matches.hit), len(weights)))
    for row, (hit, ignored) in enumerate(zip(matches.hit, matches.ignored, strict=True)):
        hits, skipped = np.flatnonzero(hit), np.flatnonzero(ignored)
        hit_count, counted = weight[:, hits].cumsum(1, dtype=np.int32), ranks[:, hits]
        if len(skipped):
            passed = np.pad(weight[:, skipped].cumsum(1, dtype=np.int32), ((0, 0), (1, 0)))
            counted = counted - passed[:, np.searchsorted(skipped, hits)]
        best = np.maximum.accumulate((hit_count / np.maximum(counted, 1))[:, ::-1], 1)[:, ::-1]
        reached = np.searchsorted(_RECALLS, hit_count / np.maximum(objects, 1)[:, None], "right")
        precision[row] = (best * np.diff(reached, prepend=0)).sum(1) / len(_RECALLS)
    return precision
