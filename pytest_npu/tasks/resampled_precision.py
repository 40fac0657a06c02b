"""Average precision in every resample of the images, from matches that are made once."""

import numpy as np

from pytest_npu.tasks.boxes import ClassMatches
from pytest_npu.tasks.resampling import ratio
from pytest_npu.tensors import Array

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
