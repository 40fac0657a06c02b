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
        """Returns once this test's jobs are done, or one of them has failed."""
        pending = self._by_case[cell.at.case]
        if not pending.pop(cell.test_id(stage), None):
            return
        untried = list(pending)
        while busy := self._held_up(cell, stage):
            if not untried:
                with suppress(OSError):  # the job that needs the cache will tell of it
                    busy.wait()
                untried = list(pending)
                continue
            test_id = untried.pop()  # from the end, which the other workers reach last
            other_cell, other_stage = pending[test_id]
            if not self._held_up(other_cell, other_stage):
                del pending[test_id]
                continue
            with suppress(Busy, StepFailed):  # builds need not wait for the source's run
                self._chain(other_cell).build_artifacts(other_stage)

    def _chain(self, cell: Cell) -> Chain:
        return Chain(cell, self._steps, self._timeout, wait=False)

    def _held_up(self, cell: Cell, stage: Stage) -> Busy | None:
        try:
            with suppress(StepFailed):
                self._chain(cell).measure(stage)
        except Busy as busy:
            return busy
        return None
