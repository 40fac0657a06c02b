"""The timeout counts from the last progress, and slow toolchains run fewer samples by default."""

import sys

from pytest_npu.process import commands
from tests.toolchains.kneron_image import KneronImage


def test_only_a_new_result_or_the_end_of_a_command_is_progress(tmp_path, monkeypatch):
    reports = []
    monkeypatch.setattr(commands, "report_progress", lambda: reports.append(1))
    script = """
import os, time
for _ in range(4):
    print("working", flush=True)
    for name in ("0", "1/output", "unexpected"):
        open(name, "w").close()
    time.sleep(0.06)
"""
    results = [tmp_path / name for name in "0123"]
    for folder in results[1:3]:
        folder.mkdir()
    commands.run_command([sys.executable, "-c", script], tmp_path, len, {}, {}, results=results)
    assert len(reports) == 3, "two results, and the end"


def test_a_toolchains_default_samples_yield_to_npu_yaml_and_the_case(project):
    KneronImage(project, stages={"convert": {"samples": 5}, "quantize": {"samples": 7}})
    case = project.add_case("stages: {quantize: {samples: 500}, compile: {timeout: 9}}")
    with project.session("630", toolchains=["kneron", "builtin"]) as session:
        kneron, builtin = session.cells(case)
    assert [kneron.sample_limit(stage) for stage in kneron.stages] == [5, 500, 2]
    assert [builtin.sample_limit(stage) for stage in builtin.stages] == [None, 500, None]
