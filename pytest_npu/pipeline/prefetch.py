"""While another worker runs a job that this test needs, runs the jobs of the case's other tests.

This only fills the cache. Each test still gets its own result, and reports any failure itself.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from pytest_npu.pipeline.cache import Busy
from pytest_npu.pipeline.job_runner import JobFailed
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.session import Session
from pytest_npu.results import Stage


class Prefetcher:
    def __init__(self, session: Session, tests: Iterable[tuple[Cell, Stage]]) -> None:
        self._session = session
        self._by_case: dict[str, dict[str, tuple[Cell, Stage]]] = defaultdict(dict)
        for cell, stage in tests:
            if stage != "device":  # a board's outputs are never cached
                self._by_case[cell.at.case][cell.test_id(stage)] = cell, stage

    def prepare(self, cell: Cell, stage: Stage) -> None:
        """Return when this test's jobs are done, or one of them has failed."""
        pending = self._by_case[cell.at.case]
        if not pending.pop(cell.test_id(stage), None):
            return
        untried = list(pending)
        while busy := self._try(cell, stage):
            if not untried:
                with suppress(OSError):  # the job that needs the cache will report it
                    busy.wait()
                untried = list(pending)
                continue
            test_id = untried.pop()  # from the end, which the other workers reach last
            other_cell, other_stage = pending[test_id]
            if not self._try(other_cell, other_stage):
                del pending[test_id]
                continue
            with suppress(Busy, JobFailed):  # a build does not need the source model's outputs
                self._session.pipeline(other_cell, wait=False).build(other_stage)

    def _try(self, cell: Cell, stage: Stage) -> Busy | None:
        try:
            with suppress(JobFailed):
                self._session.pipeline(cell, wait=False).measure(stage)
        except Busy as busy:
            return busy
        return None
