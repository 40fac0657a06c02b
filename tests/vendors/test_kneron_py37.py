"""Kneron's driver under Python 3.7, as in its image, against the stand-in for ktc."""

from pytest_npu.config.project import load_project
from pytest_npu.toolchains.registry import load_toolchain
from tests import tiny_model
from tests.toolchains.kneron_image import KneronImage
from tests.toolchains.test_kneron import FEW, PASSED, job_for


def test_every_action_runs(project, vendor_python):
    project.add_case(FEW)
    KneronImage(project, "v0.24.0", python=vendor_python("py37"))
    run = project.run_cells("630")
    assert run.outcomes() == PASSED, run.output
    assert run.result("compile")["toolchain_fingerprint"]["python"] == "3.7"

    kneron = load_toolchain("kneron", load_project(project.root))
    sample = {"image": tiny_model.samples(1, seed=3)[0]}
    (layers,) = kneron.executor("quantize", job_for(project, run)).trace([sample])
    assert [layer.name for layer in layers] == ["b", "c", "d", "e", "f", "scores"]
