"""A simulator that takes long for each sample. A stand-in plays Kneron's toolchain."""

import time

import numpy as np
import pytest

from pytest_npu.pipeline.job_runner import JobFailed
from pytest_npu.toolchains.kneron import Kneron
from tests import tiny_model
from tests.process.watching import stopped_in_its_hang
from tests.toolchains.kneron_image import KneronImage


def simulate_slowly(project, image, timeout):
    """Each sample takes a quarter of the timeout, and all of them one and a half times as long."""
    stages = f"{{quantize: {{samples: 6, timeout: {timeout}}}, convert: {{samples: 1}}}}"
    project.add_case(f"stages: {stages}")
    image.set_fault(f"a simulation takes {timeout / 4} s")
    return project.run_cells("630", stages=["quantize"])


def test_a_job_that_finishes_samples_outlasts_its_timeout(project):
    image = KneronImage(project)
    run = stopped_in_its_hang(  # on a busy machine, starting the driver alone can take longer
        lambda seconds: simulate_slowly(project, image, 3 * seconds),
        lambda run: "timeout" not in run.codes("quantize"),
    )
    result = run.result("quantize")
    assert (result["outcome"], result["samples"]) == ("passed", 6), run.output


def test_a_tool_that_only_prints_is_stopped(project):
    KneronImage(project).set_fault("optimize only prints")

    def run_for(seconds):
        project.add_case(f"stages: {{convert: {{timeout: {seconds}}}}}")
        return project.run_cells("630", stages=["convert"])

    run = stopped_in_its_hang(run_for, lambda run: "| still working" in run.output)
    assert run.codes("convert") == {"timeout"}
    assert "without progress" in run.messages("convert")


def test_a_deadline_stops_a_job_that_is_making_progress(project):
    case = project.add_case("stages: {convert: {samples: 60}}")
    KneronImage(project).set_fault("a simulation takes 0.5 s")
    with project.session("630") as session:
        (cell,) = session.cells(case)
        session.pipeline(cell).prepare("convert")
        with pytest.raises(JobFailed) as raised:
            session.pipeline(cell, time.monotonic() + 3).measure("convert")
    assert raised.value.finding.code == "timeout"
    assert "that were left" in raised.value.finding.message


def test_default_samples_are_drawn_from_all_of_a_sorted_data_set(project):
    project.add_case()
    x, y = tiny_model.samples(330, seed=2)
    order = np.argsort(y, kind="stable")
    y = y[order]
    y[110:] = (y[110:] + 1) % tiny_model.CLASSES  # so that the score shows which were used
    np.savez(project.root / "test.npz", x=x[order], y=y)
    KneronImage(project)
    run = project.run_cells("630")
    assert {r["stage"]: r["samples"] for r in run.results} == dict(Kneron.default_samples)
    metrics = run.result("quantize")["metrics"]
    assert 0.2 < metrics["top1_reference"] < 0.45, "a third of all labels is right"
    assert metrics["sqnr_db"] > 20, "each sample is compared with its own reference"
    assert "only 100 of the 330 evaluation samples" in run.messages("quantize")
