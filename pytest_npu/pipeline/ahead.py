"""A worker that would wait for another's job does those of the case's other tests meanwhile.

This only fills the cache. Each test still gets its own result, and meets any failure there.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from pytest_npu.pipeline.cache import Busy
from pytest_npu.pipeline.chain import Chain
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.steps import StepFailed, Steps
from pytest_npu.results import Stage


class Backlog:
    def __init__(
        self, tests: Iterable[tuple[Cell, Stage]], steps: Steps, timeout: float | None
    ) -> None:
        self._steps, self._timeout = steps, timeout
        self._by_case: dict[str, dict[str, tuple[Cell, Stage]]] = defaultdict(dict)
        for cell, stage in tests:
            if stage != "device":  # what a board says is never stored
                self._by_case[cell.at.case][cell.test_id(stage)] = cell, stage

    def work_toward(self, cell: Cell, stage: Stage) -> None:
        """Returns once this test's jobs are done, or there is nothing to do but wait for them."""
        pending = self._by_case[cell.at.case]
        if not pending.pop(cell.test_id(stage), None):
            return
        # From the end, which the other workers reach last.
        for test_id, other in reversed(list(pending.items())):
            if self._finishes(cell, stage):
                return
            if self._finishes(*other):
                del pending[test_id]
            else:  # most likely at the source's run, which builds do not need
                with suppress(Busy, StepFailed):
                    self._chain(other[0]).build_artifacts(other[1])

    def _chain(self, cell: Cell) -> Chain:
        return Chain(cell, self._steps, self._timeout, wait=False)

    def _finishes(self, cell: Cell, stage: Stage) -> bool:
        try:
            with suppress(StepFailed):
                self._chain(cell).measure(stage)
        except Busy:
            return False
        return True
