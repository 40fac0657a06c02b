"""Two installations of one toolchain in one matrix."""

import json

import pytest

from pytest_npu.errors import InputError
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
