"""The driver of `tidl` under Python 3.7, against the stand-in."""

from tests.stand_ins.vendors.tidl.install import Tools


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
