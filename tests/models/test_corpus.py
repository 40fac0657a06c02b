"""Every real model of the corpus, through pytest itself."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

from pytest_npu.config.targets import Catalogue
from pytest_npu.fixedpoint import binary
from pytest_npu.fixedpoint.placement import why_refused
from pytest_npu.models.files import open_model
from pytest_npu.models.graph import Graph

TARGETS = ("kl730", "am68a")
LSTM = "coral/keras_lstm_mnist_ptq.tflite"
# Each model, and the range of the values that it expects.
MODELS = {
    "mlperf-tiny/pretrainedResnet.onnx": (0, 255),
    "mlperf-tiny/pretrainedResnet.tflite": (0, 255),
    "mlperf-tiny/pretrainedResnet_quant.tflite": (0, 255),
    "mlperf-tiny/pretrainedResnet_qdq.onnx": (0, 255),
    "mlperf-tiny/vww_96_float.onnx": (0, 1),
    "mlperf-tiny/vww_96_float.tflite": (0, 1),
    "mlperf-tiny/vww_96_int8.tflite": (0, 1),
    "mlperf-tiny/kws_ref_model_float32.tflite": (-10, 10),
    "mlperf-tiny/kws_ref_model.tflite": (-10, 10),
    "mlperf-tiny/ad01_fp32.tflite": (-60, 10),
    "mlperf-tiny/ad01_int8.tflite": (-60, 10),
    "mnist-models/mnist.onnx": (0, 255),
    "mnist-models/mnist-12-int8.onnx": (0, 255),
    "mnist-models/mnist-pytorch-mlp.onnx": (-0.4, 2.8),
    "coral/mobilenet_v1_0.25_128_quant.tflite": (-1, 1),
    "coral/tf2_mobilenet_v2_1.0_224_ptq.tflite": (-1, 1),
    "fastestdet/FastestDet.onnx": (0, 1),
    "yolox-nano/yolox_nano.onnx": (0, 255),
    "deeplabv3/deeplabv3_257_mv_gpu.tflite": (-1, 1),
    "deeplabv3/deeplabv3_257.onnx": (-1, 1),
    "ultraface/version-RFB-320.onnx": (-1, 1),
    "ultraface/version-slim-320_without_postprocessing.onnx": (-1, 1),
    "yunet/yunet_n_320_320.onnx": (0, 255),
    "yunet/yunet_s_dynamic.onnx": (0, 255),
}
INPUT_SHAPES = {"yunet/yunet_s_dynamic.onnx": {"input": [1, 3, 96, 128]}}
MUST_BE_INTEGER = ("Conv", "Gemm", "MatMul", "Add", "Mul", "Pool")


def case_name(model):
    return model.partition("/")[2].replace(".", "_")


def photo_as(corpus, shape, low, high):
    """A real photo in any input's shape. Noise would leave most of a network idle."""
    photo = Image.open(min((corpus / "coco-val/images").iterdir())).convert("RGB")
    if shape[1] == 3:
        pixels = np.asarray(photo.resize(shape[:1:-1])).transpose(2, 0, 1)
    elif shape[-1] == 3:
        pixels = np.asarray(photo.resize(shape[2:0:-1]))
    else:
        rows = max(shape)
        pixels = np.asarray(photo.convert("L").resize((np.prod(shape) // rows, rows)))
    return (low + pixels.reshape(shape) / 255 * (high - low)).astype(np.float32)


@pytest.fixture(scope="module")
def run(corpus, shared_project):
    for model, span in {**MODELS, LSTM: (0, 1)}.items():
        name, shapes = case_name(model), INPUT_SHAPES.get(model, {})
        shape = (1, 28, 28)
        if model != LSTM:
            shape = open_model(corpus / model, shapes, None).inputs[0].shape
        np.save(shared_project.root / f"{name}.npy", photo_as(corpus, shape, *span))
        case = {
            "model": {"path": str(corpus / model), "input_shapes": shapes},
            "calibration": {"data": f"{name}.npy"},
            "evaluation": {"data": f"{name}.npy"},
        }
        shared_project.write(f"{name}.npu.yaml", json.dumps(case))
    # One sample says nothing about the loss of accuracy, so `quantize` only builds.
    return shared_project.pytest(
        f"--npu-target={','.join(TARGETS)}", "--npu-cache-dir=cache", "-k", "convert or compile"
    )


def test_no_model_of_the_corpus_is_left_out(corpus):
    found = [path for path in corpus.glob("*/*") if path.suffix in (".onnx", ".tflite")]
    assert {path.relative_to(corpus).as_posix() for path in found} == {*MODELS, LSTM}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("model", MODELS)
def test_model_converts_and_compiles_to_the_bit(run, model, target):
    cell = {"case": case_name(model), "target": target}
    for stage in ("convert", "compile"):
        assert run.result(stage, **cell)["outcome"] == "passed", run.messages(stage, **cell)
    metrics = run.result("compile", **cell)["metrics"]
    assert metrics["mismatches"] == 0
    assert metrics["layers_compared"] > 3


def test_no_layer_that_the_profile_allows_is_left_in_float(run, shared_project):
    binaries = list((shared_project.root / "cache").rglob("*.npub"))
    assert len(binaries) == len(MODELS) * len(TARGETS)
    for path in binaries:
        (profile,) = Catalogue().match(path.stem)
        for op in binary.load(path, profile.name).ops:
            if op.kind == "float":
                part = op.arrays["onnx"].astype(np.uint8).tobytes()
                graph = Graph.from_model(onnx.load_model_from_string(part))
                heavy = [node for node in graph.nodes if node.op_type.endswith(MUST_BE_INTEGER)]
                assert [n.name for n in heavy if not why_refused(graph, n, profile)] == []


def test_the_stateful_lstm_is_refused_by_name(run):
    cell = {"case": case_name(LSTM), "target": "kl730"}
    assert run.outcomes(**cell) == {"convert": "failed", "compile": "blocked"}
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in run.messages("convert", **cell)
