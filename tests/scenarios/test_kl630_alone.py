"""A segmentation network that fails on the KL630 alone. A stand-in plays Kneron's toolchain."""

import numpy as np
import onnx
import pytest

from pytest_npu.cli import main
from tests.models.onnx_builder import model_of, weights
from tests.toolchains.kneron_image import KneronImage

CASE = """\
model: stdc.onnx
calibration: {data: calibration.npy}
evaluation: {data: test.npy}
"""


@pytest.fixture(scope="module")
def stdc(shared_project):
    """STDC's attention block, on the largest map that it pools at 512×1024."""
    body = """
        [stem] features = Conv(x, w)
        [attention_pool] pooled = GlobalAveragePool(features)
        [gate] gate = Sigmoid(pooled)
        [weigh] y = Mul(features, gate)
    """
    model = model_of(body, inputs="float[1,3,64,128] x", w=weights(16, 3, 1, 1))
    onnx.save(model, shared_project.root / "stdc.onnx")
    images = np.random.default_rng(0).uniform(-1, 1, (4, 3, 64, 128)).astype(np.float32)
    np.save(shared_project.root / "calibration.npy", images[:2])
    np.save(shared_project.root / "test.npy", images[2:])
    KneronImage(shared_project)
    return shared_project


def test_only_that_cell_is_red_and_it_names_the_option_to_try(stdc):
    stdc.write("stdc.npu.yaml", CASE)
    run = stdc.run_cells("530,630,720", cases="stdc", stages=["quantize"])
    outcomes = {result["target"]: result["outcome"] for result in run.results}
    assert outcomes == {"kl530": "passed", "kl630": "failed", "kl720": "passed"}
    assert "kdp630/unimplemented feature" in run.output
    assert "at 'attention_pool' GlobalAveragePool over [1, 16, 64, 128] may need" in run.output
    assert "datapath_bitwidth_mode: all int8" in run.output


def test_check_warns_of_it_without_the_toolchain(stdc, capsys):
    assert main(["check", str(stdc.root / "stdc.onnx"), "--target=530,630,720,730"]) == 0
    (warning,) = (line for line in capsys.readouterr().out.splitlines() if "memory-fit" in line)
    assert "'attention_pool'" in warning
    assert "kl630 has 262144 (an inferred limit)" in warning


def test_the_option_cures_it(stdc):
    stdc.write("cured.npu.yaml", CASE + "options: {kneron: {datapath_bitwidth_mode: all int8}}\n")
    run = stdc.run_cells("630", cases="cured", stages=["quantize"])
    assert run.outcomes() == {"quantize": "passed"}, run.output
    assert run.result("quantize")["options"]["datapath_bitwidth_mode"] == "all int8"
