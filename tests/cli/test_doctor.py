import sys

from pytest_npu.cli import main


def test_it_takes_the_specimen_through_every_stage(project, monkeypatch, capsys):
    monkeypatch.chdir(project.root)
    project.write("thresholds.yaml", "defaults: {quantize: {min_sqnr_db: 99}}")
    assert main(["doctor", "--toolchain=builtin", "--target=630"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("builtin 0.") and lines[0].endswith("for kl630")
    assert lines[3].split() == ["compile", "ok,", "0", "mismatches", "(independent)"]


def test_it_says_what_is_wrong_with_a_configured_toolchain(project, monkeypatch, capsys):
    monkeypatch.chdir(project.root)
    project.write("npu.yaml", f"toolchains: {{kneron: {{python: {sys.executable}}}}}")
    assert main(["doctor", "--toolchain=kneron"]) == 1
    said = capsys.readouterr().out
    assert "FAILED" in said
    assert "kneron/toolchain" in said
