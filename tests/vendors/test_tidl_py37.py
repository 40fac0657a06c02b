"""The driver of `tidl` under Python 3.7, against the stand-in."""

import pytest

from tests.stand_ins.vendors.tidl.install import Tools
from tests.toolchains.test_tidl import IMPORTER, check_traces


def test_both_flows_pass_every_stage(project, vendor_python):
    Tools(project.root / "tools", python=vendor_python("py37")).configure(project)
    project.add_case("""
        stages: {convert: {samples: 2}, quantize: {samples: 9}, compile: {samples: 2}}
        variants:
          providers: {}
          importer: {options: {tidl: {flow: importer}}}
    """)
    run = project.run_cells("tda4vm")
    assert [result["outcome"] for result in run.results] == ["passed"] * 6, run.output
    assert run.result("quantize", variant="importer")["metrics"]["top1"] == 1


@pytest.mark.parametrize(("release", "options"), [("08_02_00_00", IMPORTER), ("09_00_00_02", {})])
def test_the_traces_of_older_releases_are_read(project, vendor_python, release, options):
    tools = Tools(project.root / "tools", release=release, python=vendor_python("py37"))
    check_traces(project, tools, options)


def test_compile_fails_where_the_emulation_does_not_repeat_itself(project, vendor_python):
    python = vendor_python("py37")
    Tools(project.root / "tools", python=python, fault=("unsteady", {})).configure(project)
    project.add_case()
    assert project.run_cells("tda4vm", stages=["compile"]).codes("compile") == {"bit-mismatch"}
