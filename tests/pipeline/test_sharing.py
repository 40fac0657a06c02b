"""Shared work must give what each job would have computed alone."""

import numpy as np
from filelock import FileLock

from pytest_npu.data.dataset import Sample
from pytest_npu.data.preprocessing import Canvas, Geometry
from pytest_npu.pipeline.jobs import sharing
from pytest_npu.pipeline.jobs.sharing import shared_samples, shared_tensors
from tests.project import Project

GEOMETRY = Geometry((4, 3), (0.5, 0.5), (0, 1), Canvas(2, 2, 3, channels_first=True))


def test_samples_are_decoded_once_and_only_a_whole_pass_is_kept(tmp_path):
    calls, path = [], tmp_path / "a.samples"

    def decode(count):
        calls.append(count)
        for index in range(5)[:count]:
            yield Sample(f"é\n{index}", {"x": np.full(2, index)}, GEOMETRY if index else None)

    def read(count):
        return [
            (s.name, s.inputs["x"].tolist(), s.geometry)
            for s in shared_samples(path, count, decode)
        ]

    abandoned = shared_samples(path, None, decode)
    next(abandoned)
    abandoned.close()
    two, whole = read(2), read(None)
    assert (read(None), read(2), read(9)) == (whole, two, whole)
    assert (len(whole), calls) == (5, [None, 2, None])


def test_a_damaged_store_is_computed_again(tmp_path):
    path = tmp_path / "a.npz"
    shared_tensors(path, lambda: {"a/b": np.ones(500)})
    assert shared_tensors(path, dict)["a/b"].sum() == 500
    path.write_bytes(path.read_bytes()[:900])
    assert shared_tensors(path, lambda: {"new": np.ones(1)}).keys() == {"new"}


def test_waiting_for_another_jobs_work_does_not_use_up_the_timeout(tmp_path, monkeypatch):
    other_job, reports = FileLock(tmp_path / "a.lock"), []

    def report():
        reports.append(1)
        if len(reports) == 2:
            other_job.release()

    monkeypatch.setattr(sharing, "report_progress", report)
    other_job.acquire()
    assert shared_tensors(tmp_path / "a.tensors", lambda: {"a": np.ones(1)}).keys() == {"a"}
    assert len(reports) == 2


def test_a_target_gives_alone_what_it_gives_among_others(tmp_path):
    found = []
    for targets in ("530,520,am68a,630", "630"):
        project = Project(tmp_path / targets)
        project.add_case("quantization: {range_method: mse}")
        result = project.run_cells(targets, stages=["quantize"]).result("quantize", target="kl630")
        found.append((result["metrics"], result["fingerprints"]["artifact"]))
    assert found[0] == found[1]
