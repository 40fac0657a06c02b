"""Faults in the parts of a result that no task metric looks at."""

import numpy as np
import onnx
import pytest

from tests.models.onnx_builder import model_of, weights

CASE = """\
model: model.onnx
calibration: {data: calibration.npy}
evaluation: {data: test.npy, labels: labels.npy, output: y, samples: %d}
"""
PROTOTYPES = weights(10, 32)


def write_case(project, body, outputs="y", samples=200, **constants):
    model = model_of(body, inputs="float[1,32] x", outputs=outputs, w=PROTOTYPES.T, **constants)
    onnx.save(model, project.root / "model.onnx")
    labels, random = np.repeat(range(10), 20), np.random.default_rng(0)
    for name in "calibration", "test":
        noise = random.normal(0, 0.1, (200, 32))
        np.save(project.root / f"{name}.npy", np.float32(PROTOTYPES[labels] + noise))
    np.save(project.root / "labels.npy", labels)
    project.write("net.npu.yaml", CASE % samples)


def test_a_broken_second_output_and_sorted_data_are_both_named(project):
    body = "y = MatMul (x, w) a = MatMul (x, small) b = Add (a, large) c = Abs (b)"
    constants = {"small": weights(32, 4), "large": np.float32([3000] * 4)}
    write_case(project, f"{body} aux = Sub (c, large)", "y, aux", 40, **constants)
    run = project.run_cells("630", stages=["quantize"])
    assert "for output 'aux', which misses min_sqnr_db 10" in run.messages("quantize")
    assert "the 40 evaluated samples have only 2 of at least 10 classes" in run.messages("quantize")


@pytest.mark.parametrize(
    ("first", "bound"),
    [("a = Identity (x)", 80), ("b = QuantizeLinear (x, s, z) a = DequantizeLinear (b, s, z)", 10)],
)
def test_convert_fails_for_wrong_outputs_of_a_quantized_source(project, first, bound):
    body = f"{first} q = QuantizeLinear (w, s, z) d = DequantizeLinear (q, s, z) y = MatMul (a, d)"
    write_case(project, body, s=np.float32(0.02), z=np.int8(0))
    assert project.run_cells("630", stages=["convert"]).outcomes() == {"convert": "passed"}
    case = (project.root / "net.npu.yaml").read_text()
    fault = "toolchain: faulty\noptions: {faulty: {fault: halved, stage: convert}}"
    project.write("net.npu.yaml", case + fault)
    run = project.use_stand_ins().pytest("--npu-target=630", "-m", "convert")
    assert f"is 6.021 for output 'y', which misses min_sqnr_db {bound}" in run.messages("convert")
