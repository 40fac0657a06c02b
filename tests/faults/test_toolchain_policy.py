"""The conformance suite fails a toolchain that breaks the shared policy."""

import pytest

from tests.toolchains.test_conformance import install_example

IGNORES_THE_POLICY = """

from pytest_npu.toolchains import Finding

Honest = Toy


class Toy(Honest):
    def options(self, stage, request):
        return {"bits": 8}

    def build(self, stage, job):
        build = super().build(stage, job)
        FAULT
        return build
"""
DROPS_SCALES = """if stage == "quantize":
            import onnx
            from pytest_npu.models.graph import Graph
            from pytest_npu.models.trained import strip_quantizers

            graph = Graph.from_model(onnx.load_from_string((job.folder / stage).read_bytes()))
            strip_quantizers(graph)
            (job.folder / stage).write_bytes(graph.to_model().SerializeToString())
        build.metrics["npu_nodes"] = 0"""
FALSE_FALLBACK = 'build.findings.append(Finding(code="cpu-fallback", message="a node"))'


@pytest.mark.parametrize(
    ("fault", "selection", "messages"),
    [
        (
            DROPS_SCALES,
            "counts or quantized",
            ["npu_nodes is 0", "it drops the scales without", "it drops the scales in spite of"],
        ),
        (
            FALSE_FALLBACK,
            "counts or layers or prequantized",
            ["there is a cpu-fallback", "layers changes nothing", "prequantized changes nothing"],
        ),
    ],
    ids=["drops scales", "ignores keys"],
)
def test_each_test_of_the_policy_can_fail(project, fault, selection, messages):
    install_example(project)
    host = project.root / "pytest_npu_toy/__init__.py"
    host.write_text(host.read_text() + IGNORES_THE_POLICY.replace("FAULT", fault))
    run = project.call("pytest", "test_toy.py", "-k", selection, "--tb=line")
    assert "3 failed" in run.output, run.output
    for message in messages:
        assert f"Error: {message}" in run.output or f"Failed: {message}" in run.output, run.output
