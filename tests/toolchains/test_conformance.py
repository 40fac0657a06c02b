import shutil
import tomllib
from pathlib import Path

from pytest_npu.conformance import ToolchainConformance

EXAMPLE = Path(__file__).parents[2] / "examples/toolchain"


class TestBuiltin(ToolchainConformance):
    toolchain = "builtin"
    target = "am68a"

    def test_the_quantized_model_shows_whether_its_scales_were_kept(self, _from_quantized):
        kept, requantized = _from_quantized("keep"), _from_quantized("requantize")
        assert kept.outcome == "passed"
        assert kept.metrics["sqnr_db"] > 30 > 10 > requantized.metrics["sqnr_db"]


def install_example(project, source=EXAMPLE):
    """As pip would: the package, and its entry point in a dist-info folder."""
    shutil.copytree(source, project.root, dirs_exist_ok=True)
    declared = tomllib.loads((source / "pyproject.toml").read_text())["project"]["entry-points"]
    ((group, entries),) = declared.items()
    project.write("toy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
    project.write("toy-1.dist-info/entry_points.txt", f"[{group}]\ntoy = {entries['toy']}\n")
    project.add_to_python_path(project.root)


def test_a_separate_package_conforms_through_its_entry_point(project):
    install_example(project)
    run = project.call("pytest", "test_toy.py", "-q")
    assert run.status == 0, run.output
    assert "18 passed" in run.output


def test_the_suite_can_fail(project):
    install_example(project)
    host = project.root / "pytest_npu_toy/__init__.py"
    text = host.read_text().replace("request.choice(name, [None])", "pass")
    host.write_text(
        text.replace(
            'DriverRun(self, job, {}, {"in.onnx": job.artifacts[stage]})',
            'OnnxRun(job.artifacts["convert"])',
        )
    )
    run = project.call("pytest", "test_toy.py", "-k", "really or translated")
    assert "what quantize runs is the float model" in run.output
    assert "per_channel changes nothing" in run.output
