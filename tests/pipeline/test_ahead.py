"""Working ahead fills a wait, and changes no result."""

from contextlib import chdir

import pytest

from pytest_npu.pipeline.ahead import Backlog
from pytest_npu.pipeline.cache import Busy, Cache
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.pipeline.runner import run_stage
from pytest_npu.pipeline.steps import Steps
from tests.project import warm_children


class Watched(Steps):
    """Another process seems to hold the jobs of each kind in `taken`, until it is waited for."""

    def __init__(self, cache, taken):
        super().__init__(cache, warm_children())
        self.taken, self.ran = list(taken), []

    def obtain(self, order, *arguments, wait, **options):
        if order.kind in self.taken:
            assert not wait
            busy = Busy(None)
            busy.wait = lambda: self.ran.append(f"wait for {self.taken.pop(0)}")
            raise busy
        return super().obtain(order, *arguments, wait=wait, **options)

    def _run(self, order, *arguments):
        if order.kind in ("build", "measure"):
            self.ran.append(f"{order.kind} {order.stage} {order.target.name}")
        return super()._run(order, *arguments)


def worked_toward_the_first(project, taken, more=""):
    """What ran before the first test, and then every test's outcome and findings."""
    case, cache = project.add_case(more), Cache(project.root / f"{len(taken)}.cache", "run")
    with chdir(project.root):
        cells = Matrix(project.root, ["630", "am68a"]).cells(case)
        tests = [(cell, stage) for cell in cells for stage in ("convert", "quantize")]
        steps = Watched(cache, taken)
        Backlog(tests, steps, None).work_toward(*tests[0])
        ahead = list(steps.ran)
        results = [run_stage(*test, steps, None, explain=0) for test in tests]
    cache.end_run()
    assert len(set(steps.ran)) == len(steps.ran), "a job ran twice"
    return ahead, [(r.outcome, r.metrics, r.findings) for r in results]


def test_only_a_wait_is_filled_and_only_with_selected_tests(project):
    alone, expected = worked_toward_the_first(project, [])
    assert alone == ["build convert kl630", "measure convert kl630"]
    ahead, results = worked_toward_the_first(project, ["model", "source"])
    assert ahead == [
        "wait for model",
        "build convert am68a",
        "build quantize am68a",
        "build quantize kl630",
        "wait for source",
        "measure convert kl630",
    ]
    assert results == expected


def test_a_build_made_ahead_does_not_hide_bad_input(project):
    _, results = worked_toward_the_first(project, ["source"], "quantization: {layers: {nope: 16}}")
    assert [outcome for outcome, _, _ in results] == ["passed", "failed"] * 2
    assert "no node matches 'nope'" in results[1][2][0].message


def test_a_lock_that_is_held_is_busy(tmp_path):
    one, other = Cache(tmp_path, "run"), Cache(tmp_path, "run")
    with one.lock("key", True), pytest.raises(Busy) as busy, other.lock("key", True, wait=False):
        pass
    busy.value.wait()
    with other.lock("key", True, wait=False):
        one.close()
        other.close()
