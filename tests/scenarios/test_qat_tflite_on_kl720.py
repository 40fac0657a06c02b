"""A quantization-aware TFLite detector for the KL720. A stand-in plays Kneron's toolchain.

It plays the oldest release that is supported.
"""

import numpy as np
import onnx
import pytest

from tests.models.tflite.builder import RELU6, Codes, Net, window
from tests.toolchains.kneron_image import KneronImage

CASE = """\
model: {path: model.tflite, outputs: [box_map, score_map]}
calibration: {data: calibration.npy}
evaluation: {data: test.npy}
"""


def detector():
    net = Net()

    def convolve(x, codes, channels, filters, result, name, **fused):
        scales = np.full(filters, 1 / 400)
        kernel = net.constant(net.rng.integers(-127, 128, (filters, 3, 3, channels)), Codes(scales))
        bias = net.constant(np.zeros(filters), Codes(scales * codes.scale, dtype="int32"))
        settings = window("Conv2D", **fused)
        return net.op("CONV_2D", [x, kernel, bias], settings, (1, 8, 6, filters), result, name)

    pixels, active, logits = Codes(1 / 128), Codes(2 / 255, -128), Codes(1 / 64, 5)
    image = net.input((1, 8, 6, 3), pixels, "image")
    features = convolve(image, pixels, 3, 5, active, "features", fusedActivationFunction=RELU6)
    for name, filters in (("box", 4), ("score", 2)):
        head = convolve(features, active, 5, filters, logits, f"{name}_map")
        rows = (1, 48, filters)
        net.op("RESHAPE", [head, net.constant(rows)], None, rows, logits, name)
    return net


@pytest.fixture(scope="module")
def image(shared_project):
    detector().save(shared_project.root)
    images = np.random.default_rng(0).uniform(-1, 1, (24, 8, 6, 3)).astype(np.float32)
    np.save(shared_project.root / "calibration.npy", images[:20])
    np.save(shared_project.root / "test.npy", images[20:])
    shared_project.write("detector.npu.yaml", CASE)
    return KneronImage(shared_project, "v0.24.0")


@pytest.fixture(scope="module")
def run(shared_project, image):
    return shared_project.run_cells("720,tflm", toolchains=["kneron", "builtin"])


def test_every_stage_has_a_figure_for_each_cut(run):
    assert run.status == 0, run.output
    for stage in ("convert", "quantize", "compile"):
        outputs = run.result(stage, toolchain="kneron")["outputs"]
        assert list(outputs) == ["box_map", "score_map"]
        assert all(figures["sqnr_db"] > 20 for figures in outputs.values())
    assert run.result("compile", toolchain="kneron")["metrics"]["mismatches"] == 0


def test_the_toolchain_gets_a_float_model_with_channels_first(run):
    graph = onnx.load(run.result("convert", toolchain="kneron")["artifact"]).graph
    assert [node.op_type for node in graph.node] == ["Conv", "Clip", "Conv", "Conv"]
    assert [size.dim_value for size in graph.input[0].type.tensor_type.shape.dim] == [1, 3, 8, 6]


def test_the_trained_scales_stand_beside_the_requantized_model(run):
    kept, afresh = {"target": "tflm"}, {"toolchain": "kneron"}
    assert "requantized" in run.codes("quantize", **afresh)
    assert "requantized" not in run.codes("quantize", **kept)
    sqnr = [run.result("quantize", **cell)["metrics"]["sqnr_db"] for cell in (kept, afresh)]
    assert sqnr[0] > sqnr[1]


def test_a_segfault_is_one_failed_test(shared_project, image, run):
    shared_project.write("again.npu.yaml", CASE + "stages: {quantize: {samples: 2}}\n")
    image.set_fault("dynasty segfaults")
    crashed = shared_project.run_cells("720", cases="again", stages=["convert", "quantize"])
    assert crashed.outcomes() == {"convert": "passed", "quantize": "failed"}
    assert crashed.codes("quantize") == {"crash"}
    for words in ("SIGSEGV", "| running dynasty", "replay"):
        assert words in crashed.output
