"""Runs cells without pytest, for the commands."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_npu.pipeline.cache import Cache
from pytest_npu.pipeline.steps import Steps
from pytest_npu.process import ForkServer


@contextmanager
def open_steps(
    cache_folder: Path, children: ForkServer | None = None, *, lasting: bool = True
) -> Iterator[Steps]:
    """One run. Children that are given stay open for the next."""
    cache = Cache(cache_folder.absolute(), os.urandom(6).hex(), lasting=lasting)
    steps = Steps(cache, children)
    try:
        yield steps
    finally:
        if children is None:
            steps.close()
        cache.end_run()
