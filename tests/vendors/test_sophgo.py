"""The real TPU-MLIR, on a small network."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.models.onnx_builder import model_of, weights
from tests.vendors.tracing import traced

NETWORK = """
    [first] a = Conv <pads = [1, 1, 1, 1]> (x, w1)
    [relu] b = Relu(a)
    [second] c = Conv <pads = [1, 1, 1, 1]> (b, w2)
    [gate] d = Sigmoid(c)
    [product] y = Mul(d, other)
"""
ODD_NAME = "größe, 1 #"  # TPU-MLIR's own tables cannot hold it
CASE = """\
model: net.onnx
calibration: {data: {x: "calibration.npz#x", other: "calibration.npz#other"}}
evaluation: {data: {x: "test.npz#x", other: "test.npz#other"}}
variants:
  asymmetric: {quantization: {symmetric: false, range_method: minmax}}
  mixed:
    quantization: {layers: {second: 16}, range_method: minmax}
    options: {sophgo: {quant_input: false, quant_output: false}}
  half: {quantization: {precision: float16}}
  half_exactly: {quantization: {precision: float16}, options: {sophgo: {float_tolerance: 0}}}
"""


def installed_files(python):
    return {
        path: (status.st_mode, status.st_size, status.st_mtime_ns)
        for package in Path(python).parents[1].glob("lib/*/site-packages/tpu_mlir")
        for path in package.rglob("*")
        if "__pycache__" not in path.parts and (path.is_symlink() or not path.is_dir())
        for status in [path.lstat()]
    }


def samples(count):
    rng = np.random.default_rng(count)
    shapes = {"x": (count, 3, 16, 16), "other": (count, 8, 16, 16)}
    return {name: rng.uniform(-1, 2, shape).astype(np.float32) for name, shape in shapes.items()}


@pytest.fixture(scope="module")
def sophgo(shared_project, vendor_python):
    shared_project.write(
        "npu.yaml", f"toolchains: {{sophgo: {{python: {vendor_python('sophgo')}}}}}"
    )
    return shared_project


@pytest.fixture(scope="module")
def files_before(vendor_python):
    return installed_files(vendor_python("sophgo"))


@pytest.fixture(scope="module")
def run(sophgo, files_before):
    inputs = "float[1,3,16,16] x, float[1,8,16,16] other"
    model = model_of(NETWORK, inputs=inputs, w1=weights(8, 3, 3, 3), w2=weights(8, 8, 3, 3) / 8)
    model.graph.node[1].output[0] = model.graph.node[2].input[0] = ODD_NAME
    onnx.save(model, sophgo.root / "net.onnx")
    np.savez(sophgo.root / "calibration.npz", **samples(20))
    np.savez(sophgo.root / "test.npz", **samples(3))
    sophgo.write("net.npu.yaml", CASE)
    return sophgo.run_cells("bm1688", cases="net")


def layers_of(sophgo, run, variant):
    sample = {name: values[:1] for name, values in samples(3).items()}
    return traced(sophgo, run.result("quantize", variant=variant), "net.onnx", sample)


def test_asymmetric_layers_are_exact_and_have_the_users_names(sophgo, run):
    assert set(run.outcomes(variant="asymmetric").values()) == {"passed"}, run.output
    assert "float-tolerance" not in run.codes("compile", variant="asymmetric")
    metrics = run.result("compile", variant="asymmetric")["metrics"]
    assert (metrics["mismatches"], metrics["npu_nodes"], metrics["cpu_nodes"]) == (0, 4, 0)
    layers = layers_of(sophgo, run, "asymmetric")
    assert set(layers) == {"x", "other", ODD_NAME, "c", "d", "y"}
    assert layers["c"][0].encoding.zero_point != 0
    assert all(sqnr_db > 20 for _, sqnr_db in layers.values())


def test_layers_puts_just_that_layer_in_float(sophgo, run):
    assert set(run.outcomes(variant="mixed").values()) == {"passed"}, run.output
    layers = layers_of(sophgo, run, "mixed")
    assert [name for name, (layer, _) in layers.items() if layer.codes is None] == ["c"]


def test_the_float_tolerance_is_stated_and_can_be_withdrawn(run):
    assert run.result("compile", variant="half")["outcome"] == "passed", run.output
    assert "tolerance of 8 rounding errors" in run.messages("compile", variant="half")
    assert "bit-mismatch" in run.codes("compile", variant="half_exactly")


def test_the_installation_is_whole_and_unchanged(run, files_before, vendor_python):
    assert "libc.so.6" in {path.name for path in files_before}
    assert installed_files(vendor_python("sophgo")) == files_before
