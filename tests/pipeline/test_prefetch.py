"""Working ahead fills a wait, and changes no result."""

from contextlib import chdir

import pytest

from pytest_npu.pipeline import jobs
from pytest_npu.pipeline.cache import Busy, Cache
from pytest_npu.pipeline.job_runner import JobRunner
from pytest_npu.pipeline.prefetch import Prefetcher

KINDS = {"model": jobs.ScanModel, "source": jobs.RunSource}


def worked_toward_the_first(project, taken, more=""):
    """What ran before the first test, and then every test's outcome and findings.

    Another process seems to hold the jobs of each kind in `taken`, until it is waited for.
    """
    case, ran = project.add_case(more), []
    run, run_in_child = JobRunner.run, JobRunner._run

    def run_unless_taken(runner, job, how):
        if isinstance(job, tuple(KINDS[kind] for kind in taken)):
            assert not how.wait
            busy = Busy(None)
            busy.wait = lambda: ran.append(f"wait for {taken.pop(0)}")
            raise busy
        return run(runner, job, how)

    def watched(runner, job, *arguments):
        if isinstance(job, jobs.BuildStage | jobs.ExecutionJob):
            build = job if isinstance(job, jobs.BuildStage) else job.built.build
            kind = "build" if build is job else "measure"
            ran.append(f"{kind} {build.stage} {build.target.profile.name}")
        return run_in_child(runner, job, *arguments)

    session = project.session("630,am68a", use_cache=False)
    with chdir(project.root), session, pytest.MonkeyPatch.context() as patch:
        patch.setattr(JobRunner, "run", run_unless_taken)
        patch.setattr(JobRunner, "_run", watched)
        tests = [(cell, stage) for cell in session.cells(case) for stage in ("convert", "quantize")]
        Prefetcher(session, tests).prepare(*tests[0])
        ahead = list(ran)
        results = [session.run(*test, explain=0) for test in tests]
    assert len(set(ran)) == len(ran), "a job ran twice"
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
