from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.errors import FindingError, InputError
from pytest_npu.models.tflite import rewriting
from pytest_npu.models.tflite.flatbuffer import TfliteFile
from pytest_npu.tensors import InputSpec
from pytest_npu.toolchains import Job, Request
from pytest_npu.toolchains.vela import Vela, command_line
from tests.models.onnx_builder import model_of, opened
from tests.models.tflite.builder import Codes, Net, options


def effective(stage, root=Path(), given=None, **quantization):
    (profile,) = Catalogue().match("ethos-u55")
    request = Request("vela", profile, Quantization(**quantization), given or {})
    return Vela("vela", {}, root).options(stage, request)


def test_the_width_decides_the_symmetry():
    usual = {"weight_bits": 8, "per_channel": True, "range_method": "minmax"}
    assert effective("quantize") == usual | {"activation_bits": 8, "symmetric": False}
    wide = effective("quantize", activation_bits=16)
    assert wide == usual | {"activation_bits": 16, "symmetric": True}


def test_options_become_flags():
    given = {
        "accelerator-config": "ethos-u55-64",
        "optimise": "Size",
        "force_symmetric_int_weights": True,
        "separate_io_regions": False,
    }
    assert sorted(command_line(effective("compile", given=given))) == [
        "--accelerator-config=ethos-u55-64",
        "--config=Arm/vela.ini",
        "--cpu-tensor-alignment=16",
        "--force-symmetric-int-weights",
        "--memory-mode=Shared_Sram",
        "--optimise=Size",
        "--system-config=Ethos_U55_High_End_Embedded",
        "--tensor-allocator=HillClimb",
    ]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("precision", "float16"),
        ("weight_bits", 16),
        ("symmetric", True),
        ("range_method", "entropy"),
        ("percentile", 99.0),
        ("bias_correction", True),
        ("layers", {"conv": 16}),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(key, value):
    with pytest.raises(InputError, match=f"vela cannot do {key}") as refusal:
        effective("quantize", **{key: value})
    assert refusal.value.key == ("quantization", key)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("optimize", "Size", "did you mean 'optimise'"),
        ("optimise", "Fast", "takes Performance or Size"),
        ("arena_cache_size", True, "takes one word or number"),
        ("separate_io_regions", "no", "takes true or false"),
        ("accelerator_config", "ethos-u85-256", "conflicts with the target"),
        ("config", "absent.ini", "there is no file"),
    ],
)
def test_a_bad_option_is_caught(tmp_path, name, value, words):
    with pytest.raises(InputError, match=words) as refusal:
        effective("compile", tmp_path, {name: value})
    assert refusal.value.key == ("options", "vela", name)


def test_an_edit_of_the_projects_own_config_changes_the_options(tmp_path):
    seen = []
    for text in ("core_clock=1e8", "core_clock=2e8"):
        (tmp_path / "board.ini").write_text(text)
        seen.append(effective("compile", tmp_path, {"config": "board.ini"}))
    assert seen[0] != seen[1]


def test_the_converted_file_is_cut_fixed_and_repaired():
    net = Net()
    x = net.input([1, 4], name="x")
    net.graph.tensors[x].shapeSignature = [-1, 4]
    net.op("TANH", [net.op("RELU", [x], shape=[1, 4], name="kept")], name="cut")
    net.model.operatorCodes[0].builtinCode = 0
    data = rewriting.standalone(
        TfliteFile(net.packed(), ["kept"]), [InputSpec("x", (3, 4), "float32")]
    )
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    found = [(t.name, list(t.shape), t.shapeSignature) for t in model.subgraphs[0].tensors]
    assert found == [(b"x", [3, 4], None), (b"kept", [3, 4], None)]
    assert [code.builtinCode for code in model.operatorCodes] == [schema.BuiltinOperator.RELU]
    assert [end.name for end in model.signatureDefs[0].outputs] == [b"kept"]


def test_stored_weights_become_float():
    net = Net()
    weights = net.constant([[1, 2], [3, 4]], Codes([0.5, 2], 1))
    bias = net.op("DEQUANTIZE", [net.constant([0.25, 8], "float16")], shape=[2])
    net.op("FULLY_CONNECTED", [net.input([1, 2]), weights, bias], options("FullyConnected"))
    file = TfliteFile(rewriting.with_float_weights(TfliteFile(net.packed(), None)), None)
    (dense,) = file.operators
    for index, expected in zip(dense.inputs[1:], ([[0, 0.5], [4, 6]], [0.25, 8]), strict=True):
        np.testing.assert_array_equal(file.constant(index), np.float32(expected), strict=True)


def converting(tmp_path, model, fingerprint):
    (profile,) = Catalogue().match("ethos-u55")
    request, source = Request("vela", profile, Quantization(), {}), opened(model, tmp_path)
    job = Job(request, tmp_path, {}, fingerprint, lambda: source, None)
    return Vela("vela", {}, tmp_path).build("convert", job)


def test_onnx_without_onnx2tf_says_what_to_install(tmp_path):
    with pytest.raises(InputError, match=r"Python 3\.12 .* pip install --no-deps onnx2tf"):
        converting(tmp_path, model_of("y = Relu(x)"), {"version": "5.2.0"})


def test_a_quantized_onnx_model_is_not_requantized_in_silence(tmp_path):
    body = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"
    model = model_of(body, s=np.float32(0.1), z=np.int8(0))
    with pytest.raises(FindingError) as raised:
        converting(tmp_path, model, {"onnx2tf": "2.6.9"})
    assert raised.value.code == "prequantized-unsupported"
