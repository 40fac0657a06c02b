import numpy as np
import onnx
import pytest

from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.errors import FindingError, InputError
from pytest_npu.models.folding import fold
from pytest_npu.models.graph import Graph
from pytest_npu.toolchains import Request
from pytest_npu.toolchains.driver_kit import Call
from pytest_npu.toolchains.qnn import Qnn, driver, stages
from pytest_npu.toolchains.vendor import DriverCall
from tests import tiny_model


def request_for(target="htp-v73", options=None, **quantization):
    (profile,) = Catalogue().match(target)
    return Request("qnn", profile, Quantization(**quantization), options or {})


def effective(**asked):
    return Qnn("qnn", {}, None).options("quantize", request_for(**asked))


def test_a_case_with_no_options_has_every_default_recorded():
    assert effective() == {
        "precision": "integer",
        "activation_type": "QUInt8",
        "weight_type": "QInt8",
        "per_channel": True,
        "activation_symmetric": False,
        "weight_symmetric": True,
        "calibrate_method": "MinMax",
        "keep_removable_activations": False,
        "layers": {},
        "offload_graph_io_quantization": "0",
        "htp_arch": "73",
    }


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"activation_bits": 16}, {"activation_type": "QUInt16", "weight_type": "QInt8"}),
        ({"activation_bits": 16, "weight_bits": 16}, {"weight_type": "QInt16"}),
        ({"per_channel": False}, {"per_channel": False}),
        ({"symmetric": True}, {"activation_symmetric": True}),
        ({"percentile": 99}, {"calibrate_method": "Percentile", "percentile": 99}),
        ({"range_method": "percentile"}, {"percentile": 99.99}),
        (
            {"target": "sm8650", "precision": "float16"},
            {"soc_model": "SM8650", "enable_htp_fp16_precision": "1"},
        ),
        (
            {"options": {"vtcm_mb": 4, "extended_udma": True}},
            {"vtcm_mb": "4", "extended_udma": "1"},
        ),
        ({"options": {"weight_type": "QUInt8"}, "weight_bits": 8}, {"weight_symmetric": False}),
    ],
)
def test_options_are_translated(asked, expected):
    assert effective(**asked).items() >= expected.items()


@pytest.mark.parametrize(
    ("asked", "key", "words"),
    [
        ({"range_method": "mse"}, "range_method", "it takes minmax or percentile"),
        ({"range_method": "entropy"}, "range_method", "it takes minmax or percentile"),
        ({"range_method": "minmax", "percentile": 99}, "range_method", "it takes percentile"),
        ({"bias_correction": True}, "bias_correction", "cannot do"),
        ({"weight_bits": 4}, "weight_bits", "it takes 8 or 16"),
        ({"weight_bits": 16}, "weight_bits", "set activation_bits: 16"),
        ({"precision": "float16"}, "precision", "computes in float32"),
        ({"target": "sm8550", "precision": "float16", "symmetric": False}, "symmetric", "float16"),
        ({"options": {"vtcm_size": 4}}, "vtcm_size", "did you mean 'vtcm_mb'"),
        ({"options": {"htp_arch": 75}}, "htp_arch", "conflicts with the target"),
        ({"options": {"soc_model": 57}}, "soc_model", "conflicts with the target"),
        ({"options": {"activation_type": "uint8"}}, "activation_type", "takes QUInt8"),
        ({"options": {"nodes_to_exclude": "conv"}}, "nodes_to_exclude", "a list"),
        (
            {"options": {"activation_type": "QUInt16"}, "activation_bits": 8},
            "activation_type",
            "conflicts with quantization.activation_bits",
        ),
        (
            {
                "target": "sm8650",
                "precision": "float16",
                "options": {"enable_htp_fp16_precision": 0},
            },
            "enable_htp_fp16_precision",
            "conflicts with quantization.precision",
        ),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(asked, key, words):
    with pytest.raises(InputError, match=words) as refusal:
        effective(**asked)
    assert refusal.value.key[-1] == key


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ({"norm": 16}, {"b": 16, "c": 16}),
        ({"relu": 16}, {"b": 16, "c": 16}),
        ({"[cp]o*": 16, "pool": 8}, {"b": 16, "c": 16, "d": 8}),
    ],
)
def test_a_width_covers_all_that_is_fused_with_the_node(patterns, expected):
    graph = Graph.from_model(onnx.shape_inference.infer_shapes(tiny_model.classifier()))
    fold(graph)
    assert stages.tensor_widths(graph, patterns) == expected


@pytest.mark.parametrize(
    ("chip", "right", "wrong"),
    [("73:0", "htp-v73", "htp-v75"), ("0:57", "sm8650", "sm8550"), ("0:43", "sm8550", "htp-v73")],
)
def test_a_binary_for_another_chip_is_refused(tmp_path, chip, right, wrong):
    model, path = tiny_model.classifier(), tmp_path / "context.onnx"
    stamp = {"ep_compatibility_info.QNNExecutionProvider": f"v2:6:2.51.0:5.51.0:{chip}:0:0"}
    onnx.helper.set_model_props(model, stamp)
    onnx.save(model, path)
    stages.check_target(path, request_for(right))
    with pytest.raises(FindingError) as refusal:
        stages.check_target(path, request_for(wrong))
    assert refusal.value.code == "target-mismatch"


def test_calibration_comes_in_small_batches_that_leave_no_sample_out(tmp_path):
    samples = [{"x": np.full(5000, index, np.float32)} for index in range(10)]
    DriverCall(tmp_path, Qnn.driver, ()).send_samples(samples)
    order = '{"action": "", "arguments": {}, "inputs": ["x"], "samples": 10}'
    (tmp_path / "call.json").write_text(order)
    reader, batches = driver.Batches(Call(tmp_path)), []
    for start in range(len(reader)):
        reader.set_range(start, start + 1)
        batches.append([sample["x"][0] for sample in iter(reader.get_next, None)])
    assert batches == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]]
