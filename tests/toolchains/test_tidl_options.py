"""What the host half of `tidl` decides without starting TI's tools."""

import re
from pathlib import Path

import pytest

from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.errors import FindingError, InputError
from pytest_npu.models.graph import Graph
from pytest_npu.process.logs import first_error_line
from pytest_npu.toolchains import Request
from pytest_npu.toolchains.tidl import Tidl
from pytest_npu.toolchains.tidl.artifacts import check_binaries, onnx_node_count, read_placement
from pytest_npu.toolchains.tidl.flows import AO, PROVIDERS
from pytest_npu.toolchains.tidl.messages import memory_findings
from pytest_npu.toolchains.tidl.model import OnnxFile
from pytest_npu.toolchains.tidl.tools import check_soc, release_in
from pytest_npu.toolchains.tidl.translation import ignored_options, keeping_options
from tests import tiny_model

TARGETS = Catalogue().profiles
IMPORTER = {"flow": "importer"}
STYLE = f"{AO}quantization_scale_type"


def request(given=None, target="am68a", **quantization):
    return Request("tidl", TARGETS[target], Quantization(**quantization), given or {})


def options(given=None, target="am68a", stage="quantize", **quantization):
    return Tidl("tidl", {}, Path()).options(stage, request(given, target, **quantization))


@pytest.mark.parametrize(
    ("asked", "providers", "importer"),
    [
        ({}, {"tensor_bits": 8, "accuracy_level": 1, STYLE: 0}, {"calibrationOption": 0}),
        ({"activation_bits": 16}, {"tensor_bits": 16}, {"numFeatureBits": 16, "numParamBits": 16}),
        ({"weight_bits": 16}, {"tensor_bits": 16}, {"numFeatureBits": 16, "numParamBits": 16}),
        ({"symmetric": False}, {STYLE: 4}, {"quantizationStyle": 6}),
        ({"power_of_two": True}, {STYLE: 1}, {"quantizationStyle": 3}),
        ({"range_method": "minmax"}, {"accuracy_level": 2}, {"calibrationOption": 128}),
        ({"range_method": "percentile"}, {"accuracy_level": 1}, {"calibrationOption": 1}),
        ({"bias_correction": True}, {"accuracy_level": 1}, {"calibrationOption": 4}),
        (
            {"bias_correction": False},
            {"accuracy_level": 9, f"{AO}bias_calibration": 0, f"{AO}activation_clipping": 1},
            {"calibrationOption": 0},
        ),
        (
            {"per_channel": True},
            {"accuracy_level": 9, f"{AO}channel_wise_quantization": 1},
            {"calibrationOption": 8},
        ),
    ],
)
def test_quantization_is_translated_for_both_flows(asked, providers, importer):
    assert (providers | asked).items() <= options(**asked).items()
    assert (importer | asked).items() <= options(IMPORTER, **asked).items()


def test_the_importer_alone_takes_a_percentile_and_narrow_weights():
    found = options(IMPORTER, percentile=99.9, weight_bits=4)
    assert (found["percentileActRangeShrink"], found["numParamBits"]) == (0.1, 4)
    assert found["calibrationOption"] == 1


def test_what_tidl_makes_of_the_options_is_recorded():
    assert options({"numFeatureBits": 16} | IMPORTER)["weight_bits"] == 12
    assert options({"numParamBits": 12} | IMPORTER)["activation_bits"] == 16
    assert options({STYLE: 4})["range_method"] == "mean-minmax"
    assert options({"deny_list": ["Relu", "Add"], "tensor_bits": "16"})["deny_list"] == "Relu,Add"


def test_convert_is_float_whatever_the_case_says():
    given = {"tensor_bits": 16, "deny_list": "Relu", PROVIDERS.wide_layers: "c"}
    found = options(given, stage="convert")
    assert (found["tensor_bits"], found["deny_list"], found[PROVIDERS.wide_layers]) == (
        32,
        "Relu",
        "",
    )
    assert options(IMPORTER, stage="convert")["numParamBits"] == 32


@pytest.mark.parametrize(
    ("given", "asked", "said"),
    [
        ({}, {"precision": "float16"}, "cannot do precision: float16"),
        ({}, {"range_method": "mse"}, "cannot do range_method: mse"),
        ({}, {"weight_bits": 4}, "cannot do weight_bits: 4"),
        ({}, {"activation_bits": 16, "weight_bits": 8}, "cannot do weight_bits: 8"),
        ({}, {"activation_bits": 8, "weight_bits": 16}, "cannot do activation_bits: 8"),
        ({}, {"percentile": 99.0}, "cannot do percentile: 99.0"),
        ({}, {"symmetric": False, "per_channel": False}, "cannot do per_channel: false"),
        ({}, {"symmetric": False, "range_method": "percentile"}, "cannot do range_method"),
        ({}, {"symmetric": False, "target": "tda4vm"}, "cannot do symmetric: false for tda4vm"),
        ({}, {"activation_bits": 16, "layers": {"conv": 8}}, "layers of 8 bits"),
        ({STYLE: 4}, {"target": "tda4vm"}, "tda4vm has no asymmetric"),
        ({"tensor_bits": 16}, {"activation_bits": 8}, "tensor_bits conflicts with `activation"),
        ({"accuracy_level": 0}, {"bias_correction": True}, "accuracy_level conflicts"),
        ({PROVIDERS.wide_layers: "c"}, {"layers": {"conv": 16}}, "conflicts with `layers"),
        ({"tensor_bit": 16}, {}, "did you mean 'tensor_bits'"),
        ({"calibration_frames": 5}, {}, f"did you mean '{AO}calibration_frames'"),
        ({f"{AO}calibration_iteration": 5}, {}, f"did you mean '{AO}calibration_iterations'"),
        ({"advanced_options": {"num_cores": 2}}, {}, f"as in '{AO}num_cores'"),
        ({"numparambits": 8} | IMPORTER, {}, "did you mean 'numParamBits'"),
        ({"numParamBits": 8}, {}, "set `flow: importer`"),
        ({"flow": "import"}, {}, "did you mean 'importer'"),
        ({"tensor_bits": 32}, {}, "32 bits is float"),
        ({"numParamBits": "32"} | IMPORTER, {}, "32 bits is float"),
        ({"tensor_bits": "eight"}, {}, "should be a whole number"),
        ({f"{AO}quant_params_proto_path": "q"}, {}, "a stale file"),
        ({f"{AO}log_file_name": "log"}, {}, "failures show only in the log"),
        ({"inMean": 128} | IMPORTER, {}, "`preprocess` does that"),
        ({"params16bitNamesList": "a\nnumParamBits = 32"} | IMPORTER, {}, "cannot hold"),
        ({"metaLayersNamesList": "/ssd.prototxt"} | IMPORTER, {}, "with `model.outputs`"),
        ({"object_detection:meta_layers_names_list": "/ssd.prototxt"}, {}, "with `model.outputs`"),
        ({}, {"power_of_two": True, "symmetric": False}, "cannot do power_of_two: true"),
        ({STYLE: 0}, {"power_of_two": True}, "conflicts with `power_of_two: true`"),
    ],
)
def test_what_tidl_would_skip_or_cannot_do_is_refused_by_name(given, asked, said):
    with pytest.raises(InputError, match=re.escape(said)) as refusal:
        options(given, **asked)
    assert refusal.value.key[0] in ("options", "quantization")


def test_an_option_of_a_later_release_can_be_declared():
    toolchain = Tidl("tidl", {"more_options": ["brand_new"]}, Path())
    assert toolchain.options("quantize", request({"brand_new": 3}))["brand_new"] == 3


def test_options_that_would_have_no_effect_are_reported():
    def ignored(given, release=None):
        return [f.code for f in ignored_options(PROVIDERS, given, options(given), release)]

    assert ignored({f"{AO}bias_calibration": 0}) == ["option-ignored"]
    assert ignored({f"{AO}bias_calibration": 0, "accuracy_level": 9}) == []
    assert ignored({f"{AO}bias_calibration": 1}) == []
    assert ignored({"bias_calibration_factor": 0.1}, (11, 2, 4, 0)) == ["option-ignored"]


@pytest.mark.parametrize(
    ("given", "calibrates_biases", "is_ignored"),
    [
        ({f"{AO}bias_calibration": 0}, False, False),
        ({"accuracy_level": 0}, True, True),
        ({"accuracy_level": 0, f"{AO}bias_calibration": 0}, False, False),
        ({"accuracy_level": 2, f"{AO}bias_calibration": 0}, True, True),
        ({"accuracy_level": 9, f"{AO}activation_clipping": 1}, True, True),
    ],
)
def test_with_scale_type_4_only_the_bias_switch_counts(given, calibrates_biases, is_ignored):
    effective = options(given, symmetric=False)
    assert effective["bias_correction"] == calibrates_biases
    assert bool(list(ignored_options(PROVIDERS, given, effective, None))) == is_ignored


def test_trained_scales_are_kept_asymmetric_where_the_soc_can():
    assert keeping_options(PROVIDERS, {}, request()) == {PROVIDERS.prequantized: 1, STYLE: 4}
    assert keeping_options(PROVIDERS, {}, request(target="tda4vm")) == {PROVIDERS.prequantized: 1}
    with pytest.raises(InputError, match="8 bits only"):
        keeping_options(PROVIDERS, {}, request(activation_bits=16))


def test_names_are_held_against_the_model():
    file = OnnxFile(Graph.from_model(tiny_model.classifier()), PROVIDERS, {"onnxruntime": "1.15.0"})
    assert file.wide_list({"conv": 16, "d*": 16}) == "a,b,c,scores"
    assert file.wide_list({"*": 16, "[cnrpm]*": 8, "flatten": 8}) == "scores"
    file.check_options(PROVIDERS, {"deny_list:layer_name": "pool, dense"})
    with pytest.raises(InputError, match="no node 'pol'; did you mean 'pool'"):
        file.check_options(PROVIDERS, {"deny_list:layer_name": "pol"})
    with pytest.raises(InputError, match="that node's result is 'scores'"):
        file.check_options(PROVIDERS, {PROVIDERS.wide_layers: "dense"})


@pytest.mark.parametrize(
    ("text", "release"),
    [
        ("SOC=J721S2 Ubuntu 22.04 tools 11_00_06_00", "11.0.6.0"),
        ("BRANCH=REL.TIDL.11.02.17.00 COMMIT_ID=6f5289", "11.2.17.0"),
        ("am68a, onnxruntime 1.15.0, TIDL v9.2", "9.2"),
        ("release_id: '11_02_16_00' release_label: r11.2.x version: 11.2.x", "11.2.16.0"),
        ("AM62A", "unknown"),
    ],
)
def test_the_release_is_found_in_versions_txt(text, release):
    assert release_in(text) == release


@pytest.mark.parametrize(
    ("versions", "device", "named", "fits"),
    [
        ("SOC: AM68A", "1", False, True),
        ("soc=j721s2_linux", "", False, True),
        ("SOC: AM68PA", "1", True, False),
        ("TDA4VH", "1", True, False),
        ("target_device: J742S2", "1", True, False),
        ("target_device: TDA54", "1", True, False),
        ("", "1", False, True),
        ("", "0", True, False),
        ("", "", False, False),
        ("", "", True, True),
    ],
)
def test_the_tools_must_be_the_targets_own(versions, device, named, fits):
    fingerprint = {"versions_txt": versions, "device_name": device}
    if fits:
        check_soc(TARGETS["am68a"], fingerprint, named_for_it=named)
    else:
        with pytest.raises(FindingError, match="the target is am68a") as refusal:
            check_soc(TARGETS["am68a"], fingerprint, named_for_it=named)
        assert refusal.value.code == "target-mismatch"


def test_each_target_has_its_tools_and_the_rest_take_the_variable(monkeypatch):
    monkeypatch.setenv("TIDL_TOOLS_PATH", "/ti")
    toolchain = Tidl("tidl", {"tools": {"J721E": "vm"}}, Path("/project"))
    own = {"SOC": "am68pa", "TIDL_TOOLS_PATH": "/project/vm", "TIDL_RT_ONNX_VARDIM": "1"}
    assert toolchain.environment(TARGETS["tda4vm"]) == own
    other = {"SOC": "am62a", "TIDL_RT_ONNX_VARDIM": "1"}
    assert toolchain.environment(TARGETS["am62a"]) == other | {"TIDL_TOOLS_PATH": "/ti"}
    assert Tidl("tidl", {"image": "ti"}, Path()).environment(TARGETS["am62a"]) == other


def placement(folder, allowed, total=4):
    (folder / "allowedNode.txt").write_text(allowed.replace(" ", "\n"))
    (folder / "onnxrtMetaData.txt").write_text(f"x=1\nnumGraphNodes={total}\n")
    return read_placement(folder, list("abcd"), onnx_node_count(folder))


def test_offload_is_read_from_the_list_of_nodes(tmp_path):
    named, subgraphs = placement(tmp_path, "2 2 0 1 1 3")
    assert (subgraphs, named.npu, list(named.cpu)) == (2, ["a", "b", "d"], ["c"])
    other_graph, _ = placement(tmp_path, "1 2 0 1", total=5)
    assert (other_graph.cpu_nodes, other_graph.cpu) == (3, {})


def test_a_model_wholly_on_the_cpu_also_has_its_nodes_named(tmp_path):
    findings = placement(tmp_path, "0")[0].findings("compile")
    assert [(f.code, f.node) for f in findings] == [("no-offload", None), ("cpu-fallback", "a")]


@pytest.mark.parametrize("allowed", ["", "1 4 0 1", "1 2 0 0", "1 1 4", "1 1 0 2", "1 x", "-1"])
def test_a_damaged_list_of_nodes_is_no_success(tmp_path, allowed):
    with pytest.raises(FindingError, match=r"allowedNode\.txt"):
        placement(tmp_path, allowed)


def test_every_subgraph_needs_its_binaries(tmp_path):
    for name in ("191_tidl_net.bin", "191_tidl_io_1.bin", "7_tidl_io_1.bin"):
        (tmp_path / name).write_text("x")
    (tmp_path / "7_tidl_net.bin").touch()
    check_binaries(tmp_path, 1)
    with pytest.raises(FindingError, match=r"left 1 \*_tidl_net.bin for 2"):
        check_binaries(tmp_path, 2)


@pytest.mark.parametrize(
    ("line", "fatal"),
    [
        (" 0.0s:  VX_ZONE_ERROR:Enabled", False),
        (" 1.2s:  VX_ZONE_INFO: Globally Enabled VX_ZONE_ERROR", False),
        ("VX_ZONE_ERROR:[tivxObjectDeInit:1] Is kernel use failed", False),
        ("** 2 WARNINGS 0 ERRORS **", False),
        ("** 0 WARNINGS 10 ERRORS **", True),
        ("VX_ZONE_ERROR:[ownContextSendCmd:822] Command ack message returned failure", True),
        ("Couldn't open inData file: a.txt , Skipping Range Collection for Quantization", True),
        ("Network version - 0x20250429, Expected version - 0x20251208", True),
    ],
)
def test_start_up_lines_are_told_from_failures(line, fatal):
    assert any(re.search(m.pattern, line) for m in Tidl.known_messages if m.fatal) == fatal


def test_a_start_up_line_is_not_quoted_as_the_cause_of_a_failure(tmp_path):
    (log := tmp_path / "log").write_text(" 0.0s:  VX_ZONE_ERROR:Enabled\nRuntimeError: no memory")
    assert first_error_line(log, Tidl.known_messages) == ("RuntimeError: no memory", None)


def test_a_real_log_has_no_fatal_line_and_only_its_float_import_lacks_a_memory_plan(corpus):
    log = (corpus / "tidl-configs/7_importer_9.0.log").read_text()
    fatal = [message.pattern for message in Tidl.known_messages if message.fatal]
    assert [line for line in log.splitlines() if any(re.search(p, line) for p in fatal)] == []
    float_import = log[: log.index("Processing config file")]
    assert [finding.code for finding in memory_findings(float_import)] == ["memory-fit"]
    assert memory_findings(log) == []
