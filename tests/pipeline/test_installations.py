"""Two installations of one toolchain in one matrix."""

import json

import numpy as np
import pytest

from pytest_npu.config.project import load_project
from pytest_npu.config.schema import DataSpec, ModelSpec
from pytest_npu.errors import InputError
from pytest_npu.pipeline import jobs
from pytest_npu.pipeline.job import Workspace
from pytest_npu.pipeline.jobs.opening import OpenToolchain
from pytest_npu.toolchains.registry import load_toolchain
from tests.toolchains.kneron_image import KneronImage

TWO = "toolchains:\n  builtin: {}\n  next: {use: builtin, stages: {quantize: {samples: 9}}}\n"


def test_each_has_its_own_settings_and_what_is_written_for_the_first_applies_to_both(project):
    project.write("npu.yaml", TWO)
    project.add_case()
    override = "{match: {toolchain: builtin}, quantize: {min_sqnr_db: 99}}"
    project.write("thresholds.yaml", f"overrides: [{override}]")
    run = project.run_cells("630", ["builtin", "next"], stages=["quantize"])
    seen = [(r["id"], r["samples"], r["outcome"]) for r in run.results]
    assert seen == [
        ("net.npu.yaml::kl630-builtin-default::quantize", 60, "failed"),
        ("net.npu.yaml::kl630-next-default::quantize", 9, "failed"),
    ]


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ("next: {use: bultin}", "npu.yaml:2: unknown toolchain 'bultin'; did you mean 'builtin'"),
        ("next: {}", "unknown toolchain 'next'"),
        ("a: {use: builtin}\n  b: {use: a}", "npu.yaml:3: unknown toolchain 'a'"),
        ("rknn: {use: qnn}", "'rknn' is the name of another toolchain"),
        ("a b: {use: builtin}", "is part of test ids"),
    ],
)
def test_a_wrong_entry_is_refused(project, entries, said):
    project.write("npu.yaml", f"toolchains:\n  {entries}\n")
    with pytest.raises(InputError, match=said):
        project.session("630").cells(project.add_case())


def test_both_of_a_vendors_installations_run_by_default(project):
    entries = {}
    for name, tag in (("kneron", "v0.33.1"), ("next", "v0.34.0")):
        KneronImage(project, tag).root.rename(project.root / name)
        entries[name] = {"use": "kneron", "env": {"PYTHONPATH": str(project.root / name)}}
    project.write("npu.yaml", json.dumps({"toolchains": entries}))
    case = project.add_case("options: {kneron: {a: 1, b: 1}, next: {b: 2}}")
    cells = project.session("630").cells(case)
    assert [(c.name, c.fingerprint["version"], c.request.options) for c in cells] == [
        ("kl630-kneron-default", "0.33.1", {"a": 1, "b": 1}),
        ("kl630-next-default", "0.34.0", {"a": 1, "b": 2}),
    ]


def test_a_patched_build_of_the_same_version_does_its_own_calibration(project):
    project.write("npu.yaml", "toolchains: {qnn: {python: a/py}, next: {use: qnn, python: b/py}}")
    root, settings = project.root, load_project(project.root)
    model = jobs.ScanModel(case_folder=root, spec=ModelSpec(path="m.onnx"))
    data = jobs.ScanData(case_folder=root, section="calibration", spec=DataSpec(data="x.npy"))
    calibration = jobs.Samples(
        model=jobs.ModelFile(digest="m", scan=model, folder=root),
        data=jobs.DataFiles(digest="x", scan=data, folder=root),
        preprocess=None,
    )

    def table(name, own):
        build = jobs.BuildStage.model_construct(
            stage="quantize",
            toolchain=jobs.ToolchainSetup.of(
                name, load_toolchain(name, settings), {"version": "1"}
            ),
            target=jobs.Target.model_construct(profile=None),
            quantization=None,
            options={},
            calibration=calibration,
        )
        job = OpenToolchain(build, {}, Workspace(root, root / "shared")).job
        return job.once("table", lambda: {"table": np.array(own)})["table"]

    assert [table("qnn", 1), table("next", 2), table("qnn", 3)] == [1, 2, 1]
