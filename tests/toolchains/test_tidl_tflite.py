"""`tidl` on .tflite models, through a stand-in for TI's TFLite delegates."""

from dataclasses import replace

import numpy as np
import pytest

from pytest_npu.errors import FindingError, InputError
from pytest_npu.models.runtime import OrtSession
from pytest_npu.toolchains.tidl.flows import AO
from tests import tiny_model
from tests.models.tflite.builder import Codes, Net, options, window
from tests.stand_ins.vendors.tidl.install import Tools
from tests.toolchains.test_tidl import PASSED, compiled, first_outputs, job_for

SCALE_TYPE = f"{AO}quantization_scale_type"


def add_model(project, kind="float32"):
    """A Conv, a pool and a Softmax. `kind` is float32, int8, or weights for int8 weights only."""
    net, codes = Net(), Codes(0.05, -3) if kind == "int8" else "float32"
    x = net.input((1, 8, 8, 3), codes, "image")
    if kind == "float32":
        weights, bias = net.weights(4, 1, 1, 3), net.weights(4)
    else:
        weights = net.constant(net.rng.integers(-127, 127, (4, 1, 1, 3)), Codes(0.005))
        bias = net.weights(4)
    if kind == "int8":
        bias = net.constant([1, 2, 3, 4], Codes(0.05 * 0.005, dtype="int32"))
    elif kind == "weights":
        weights = net.op("DEQUANTIZE", [weights], shape=(4, 1, 1, 3), name="weights")
    conv = window("Conv2D", dilationWFactor=1, dilationHFactor=1)
    x = net.op("CONV_2D", [x, weights, bias], conv, (1, 8, 8, 4), codes, "conv")
    pool = window("Pool2D", strides=(2, 2), filterWidth=2, filterHeight=2)
    x = net.op("MAX_POOL_2D", [x], pool, (1, 4, 4, 4), codes, "pool")
    shares = Codes(1 / 256, -128) if kind == "int8" else "float32"
    net.op("SOFTMAX", [x], options("Softmax", beta=1.0), (1, 4, 4, 4), shares, "shares")
    return net.save(project.root).name


def tflite_job(project, kind="float32", given=None, soc="am68a", **quantization):
    tools = Tools(project.root / "tools", soc=soc)
    return tools, *job_for(project, tools, given, add_model(project, kind), quantization)


def test_a_tflite_model_goes_through_the_delegate_by_default(project):
    tools = Tools(project.root / "tools").configure(project)
    for name, seed in (("calibration", 1), ("test", 2)):
        images = tiny_model.samples(20, seed)[0].transpose(0, 2, 3, 1)
        np.save(project.root / f"{name}.npy", images)
    project.write(
        "net.npu.yaml",
        f"""
        model: {add_model(project)}
        calibration: calibration.npy
        evaluation: test.npy
        quantization: {{layers: {{conv: 16}}}}
        options: {{tidl: {{"deny_list:layer_type": 17}}}}
        """,
    )
    run = project.run_cells("tda4vm")
    assert run.outcomes() == PASSED, run.output
    assert [result["options"]["flow"] for result in run.results] == ["tflite"] * 3
    convert, quantize, built = run.results
    assert convert["metrics"]["sqnr_db"] > 100 > quantize["metrics"]["sqnr_db"] > 20
    assert (built["metrics"]["npu_nodes"], built["metrics"]["cpu_nodes"]) == (2, 1)
    assert [(f["code"], f["node"]) for f in built["findings"]] == [("cpu-fallback", "pool")]
    assert (project.root / built["artifact"] / "model.tflite").is_file()
    in_float, fixed = tools.calls("compile")
    assert (in_float["tensor_bits"], fixed[f"{AO}calibration_frames"]) == ("32", "20")
    assert fixed[f"{AO}output_feature_16bit_names_list"] == "conv"


def test_traces_have_the_names_and_the_layout_of_the_source_graph(project):
    _, toolchain, job = tflite_job(project)
    toolchain.build("quantize", job)
    sample, graph = job.calibration()[0], job.source().graph()
    (layers,) = toolchain.executor("quantize", job).trace([sample])
    assert [layer.node for layer in layers] == ["conv", "pool", "shares"]
    graph.outputs = [layer.name for layer in layers]
    expected = OrtSession(graph.to_model()).run(sample)
    for layer in layers:
        error = abs(layer.real - expected[layer.name])
        assert np.median(error) < 0.02 * abs(expected[layer.name]).max(), layer.name


def test_a_quantized_model_keeps_its_scales_with_scale_type_3(project):
    tools, toolchain, job = tflite_job(project, "int8")
    build = toolchain.build("quantize", replace(job, calibration=None))
    (sent,) = tools.calls("compile")
    assert (sent[SCALE_TYPE], sent[f"{AO}prequantized_model"]) == ("3", "0")
    assert (build.options["prequantized"], build.options["symmetric"]) == ("keep", False)
    outputs, expected = first_outputs(toolchain, job)
    np.testing.assert_array_equal(outputs["shares"], expected["shares"])
    assert [finding.node for finding in compiled(toolchain, job)[0].findings] == ["shares"]


@pytest.mark.parametrize(
    ("kind", "soc", "reason"),
    [("int8", "am68pa", "tda4vm has no zero points"), ("weights", "am68a", "only its weights")],
)
def test_scales_that_the_delegate_cannot_keep_are_calibrated_again(project, kind, soc, reason):
    tools, toolchain, job = tflite_job(project, kind, soc=soc)
    (finding,) = toolchain.build("quantize", job).findings
    assert (finding.code, reason in finding.message) == ("requantized", True)
    (sent,) = tools.calls("compile")
    assert (sent[SCALE_TYPE], sent[f"{AO}calibration_frames"]) == ("0", "30")


def test_the_delegate_taking_no_node_is_no_offload(project):
    _, toolchain, job = tflite_job(project, given={"deny_list:layer_name": "conv,pool,shares"})
    assert [finding.code for finding in toolchain.build("convert", job).findings] == ["no-offload"]


def test_a_build_that_stops_early_is_no_success(project):
    tools = Tools(project.root / "tools", fault=("no-artifact", {}))
    toolchain, job = job_for(project, tools, model=add_model(project))
    with pytest.raises(FindingError, match=r"allowedNode\.txt"):
        toolchain.build("convert", job)


def test_another_flow_converts_the_model_to_onnx(project):
    _, toolchain, job = tflite_job(project, given={"flow": "onnxruntime"})
    toolchain.build("convert", job)
    assert (job.folder / "model.onnx").is_file()


@pytest.mark.parametrize(
    ("kind", "given", "said"),
    [
        ("float32", {"deny_list": "MaxPool2d"}, "17 for MAX_POOL_2D"),
        ("float32", {"deny_list:layer_name": "pol"}, "no node 'pol'; did you mean 'pool'"),
        ("float32", {SCALE_TYPE: 3}, "use `quantization.prequantized`"),
        ("int8", {SCALE_TYPE: 4}, "use `quantization.prequantized`"),
    ],
)
def test_options_that_the_delegate_would_ignore_are_refused(project, kind, given, said):
    _, toolchain, job = tflite_job(project, kind, given)
    with pytest.raises(InputError, match=said):
        toolchain.build("quantize", job)


@pytest.mark.parametrize("given", [{"flow": "tflite"}, {SCALE_TYPE: 3}])
def test_an_onnx_model_cannot_use_the_delegate(project, given):
    toolchain, job = job_for(project, Tools(project.root / "tools", soc="am68a"), given)
    with pytest.raises(InputError, match=r"\.tflite model"):
        toolchain.build("quantize", job)
