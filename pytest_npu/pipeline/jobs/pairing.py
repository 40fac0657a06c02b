"""Keeps each sample with its results, however far an executor reads ahead."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from pytest_npu.data.dataset import Sample
from pytest_npu.errors import FindingError
from pytest_npu.tensors import Tensors

_T = TypeVar("_T")


def paired(
    run: Callable[[Iterable[Tensors]], Iterable[_T]], samples: Iterable[Sample]
) -> Iterator[tuple[Sample, _T]]:
    """An executor that returns too few results or too many has failed."""
    waiting: deque[tuple[Sample, list[str], int | None]] = deque()
    remaining = iter(samples)

    with tempfile.TemporaryFile(dir=".") as spool:

        def feed() -> Iterator[Tensors]:
            for sample in remaining:
                if waiting:  # a batch waits on disk
                    start = spool.seek(0, 2)
                    for array in sample.inputs.values():
                        np.save(spool, array)
                    waiting.append((replace(sample, inputs={}), list(sample.inputs), start))
                else:
                    spool.truncate(0)
                    waiting.append((sample, [], None))
                yield sample.inputs

        for result in run(feed()):
            if not waiting:
                raise FindingError(
                    "toolchain-error", "the toolchain gave more results than samples"
                )
            sample, names, start = waiting.popleft()
            if start is not None:
                spool.seek(start)
                sample.inputs.update({name: np.lib.format.read_array(spool) for name in names})
            yield sample, result
    if left := waiting[0][0] if waiting else next(remaining, None):
        raise FindingError("toolchain-error", f"the toolchain gave no result for {left.name}")
