"""Feeds made-up outputs to the scorer of a task."""

from pathlib import Path

import numpy as np

from pytest_npu.config.schema import Evaluation
from pytest_npu.data.dataset import Sample
from pytest_npu.data.labels.base import InMemory
from pytest_npu.data.preprocessing import Canvas, Geometry
from pytest_npu.tasks import scorers_for


def unmoved(width, height, channels_first=True):
    return Geometry((width, height), (1, 1), (0, 0), Canvas(width, height, 3, channels_first))


def _arrays(value):
    if isinstance(value, dict):
        return {name: np.asarray(part) for name, part in value.items()}
    return None if value is None else np.asarray(value)


def scored(reference, tested=None, labels=None, *, geometry=None, names=None, folder="", **keys):
    """Each of the first three has an entry for each sample."""
    guessed = names is not None and "classes" not in keys
    spec = Evaluation(data="unused", **keys)
    (scorer,) = scorers_for(spec, InMemory({}, names, guessed), Path(folder))
    tested = reference if tested is None else tested
    labels = [None] * len(reference) if labels is None else labels
    for index, (*both, label) in enumerate(zip(reference, tested, labels, strict=True)):
        outputs = [_arrays(one if isinstance(one, dict) else {"y": [one]}) for one in both]
        sample = Sample(f"sample {index}", {"x": np.array([index])}, geometry)
        scorer.add(sample, *outputs, _arrays(label))
    return scorer
