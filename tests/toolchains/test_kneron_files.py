"""The readers of Kneron's files: on real ones from the corpus, and on the stand-in's dumps."""

import importlib.util
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from pytest_npu.devices.comparison import matched
from pytest_npu.devices.recording import Recording
from pytest_npu.errors import FindingError, InputError
from pytest_npu.models.files import open_model
from pytest_npu.models.graph import Graph
from pytest_npu.tensors import Traced
from pytest_npu.toolchains.kneron.dumps import find_dump
from pytest_npu.toolchains.kneron.report import Report
from pytest_npu.toolchains.kneron.stages import traceable_tensors
from pytest_npu.toolchains.registry import dump_readers
from pytest_npu.tools.diff.layers import compare_dumps
from tests.models.onnx_builder import model_of, opened
from tests.project import STAND_INS

CODES = np.arange(-12, 12).reshape(1, 2, 3, 4)
BODY = """
    ["7"] "7" = Neg(x)
    [second] "/a/b:0" = Neg("7")
    [third] output_1 = Neg("/a/b:0")
    [last] y = Neg(output_1)
"""


@pytest.mark.parametrize("without", ["nothing", "*.json", "*.html"])
def test_a_real_report_names_the_softmax_and_not_its_parts(corpus, tmp_path, without):
    real = corpus / "kneron-reports/v0.32.1-kl530-yolov8n"
    origins = {row["node origin"] for row in Report.read(real, "530").rows} - {"None"}
    nodes = {name: (name, name.rpartition("/")[2]) for name in origins}
    shutil.copytree(real, tmp_path / "analysis", ignore=shutil.ignore_patterns(without))
    report = Report.read(tmp_path / "analysis", "530")
    assert report.speed() == {"fps": 14.3784}
    placement = report.placement(nodes)
    assert list(placement.cpu) == ["/model.22/dfl/Softmax"]
    assert placement.npu_nodes == len(nodes) - 1 > 200
    assert not list(report.ignored_options({"datapath_bitwidth_mode": "int8"}, "530"))
    assert list(report.ignored_options({"weight_bitwidth_mode": "int16"}, "530"))
    with pytest.raises(FindingError, match="for the KL530, not KL630"):
        Report.read(real, "630")


def test_the_real_report_of_a_failure_is_refused(corpus):
    with pytest.raises(FindingError, match="has no results"):
        Report.read(corpus / "kneron-reports/v0.32.0-kl520-failed", "520")


@pytest.mark.parametrize("files", [{}, {"json": "[1"}, {"json": "3"}, {"html": "<p>nothing"}])
def test_a_missing_or_damaged_report_is_refused(tmp_path, files):
    for extension, text in files.items():
        (tmp_path / f"model_fx_report.{extension}").write_text(text)
    with pytest.raises(FindingError, match=r"no readable|no results"):
        Report.read(tmp_path, "520")


def test_the_tensors_that_the_real_optimizer_renamed_are_traced(corpus):
    name = "version-slim-320_without_postprocessing.onnx"
    source = open_model(corpus / "ultraface" / name, {}, None).graph()
    optimized = Graph.from_model(onnx.load(corpus / "kneron-reports/optimised" / name))
    tensors = traceable_tensors(source, optimized, {})
    computed = [node for node in optimized.nodes if node.op_type != "Constant"]
    assert len(tensors) == len(computed) > 90
    assert (tensors[0]["name"], tensors[0]["node"]) == ("186", "185"), "BatchNormalization is fused"
    for tensor in tensors:
        assert tuple(tensor["shape"]) == optimized.shape(tensor["optimized_name"])


@pytest.fixture
def write_dumps(monkeypatch):
    """Writes one sample's files with the stand-in's own writer."""
    monkeypatch.setitem(sys.modules, "ktc", SimpleNamespace(arithmetic=None))
    monkeypatch.setitem(sys.modules, "ktc.image", SimpleNamespace(FAULT=None))
    path = STAND_INS / "vendors/kneron/sys_flow/inference.py"
    spec = importlib.util.spec_from_file_location("stand_in_inference", path)
    spec.loader.exec_module(stand_in := importlib.util.module_from_spec(spec))

    def write(root, sample=0, wrong=()):
        folder = root / f"in_{sample:06}.txt/mode_720_piano"
        folder.mkdir(parents=True)
        for prefix, name, codes, bits in (
            ("layer_input_", "x", CODES, 8),
            ("layer_", "7_kn", -CODES * 300, 15),
            ("layer_", "/a/b:0", CODES, 8),
            ("layer_", "output_1", -CODES, 8),
            ("layer_output_", "y", CODES, 8),
        ):
            codes = codes + (name in wrong)
            scale = 1 / 8 if bits == 8 else 1 / 2400
            stand_in.dump_tensor(folder, prefix, name, codes * scale, codes, bits)
        return folder

    return write


@pytest.mark.parametrize("removed", ["nothing", "*_fl.txt", "*.csv"])
def test_inputs_inner_layers_and_outputs_are_all_read(tmp_path, write_dumps, removed):
    for sample in range(2):
        for path in write_dumps(tmp_path, sample).glob(removed):
            path.unlink()
    layers = {layer.name: layer for layer in find_dump(tmp_path).read()}
    assert len(layers) == 5
    expected = np.concatenate([-CODES * 300] * 2)
    expected = expected.ravel() if removed == "*.csv" else expected
    np.testing.assert_array_equal(layers["7_kn"].codes, expected)
    assert layers["7_kn"].codes.shape == expected.shape


@pytest.mark.parametrize(
    ("wrong", "node"), [("7_kn", "7"), ("/a/b:0", "second"), ("output_1", "third")]
)
def test_diff_finds_an_inner_layer_under_the_name_of_the_source(tmp_path, write_dumps, wrong, node):
    graph = opened(model_of(BODY, inputs="float[1,2,3,4] x"), tmp_path).graph()
    write_dumps(tmp_path / "a")
    write_dumps(tmp_path / "b", wrong=(wrong, "y"))
    assert compare_dumps(tmp_path / "a", tmp_path / "b", graph).first_bad_layer == node


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("layer_7_kn_fx.bin", b"123", "3 bytes for 24 values"),
        ("layer_7_kn_fl.txt", b"", "is empty"),
        ("layer_7_kn_fl.txt", b"\xff", "other than numbers"),
        ("layer_output_y_fx.txt", b"1.5", "should hold integers"),
        ("layer_output_y_fx.txt", b"1 2", "24 floats but 2 integers"),
        ("layer_alone_fx.bin", b"1", "needs layer_alone_output_size.csv"),
    ],
)
def test_a_damaged_dump_is_named(tmp_path, write_dumps, file, content, words):
    (write_dumps(tmp_path) / file).write_bytes(content)
    with pytest.raises(InputError, match=words):
        find_dump(tmp_path).read()


def test_a_recording_of_dumps_matches_the_names_of_the_source(tmp_path, write_dumps):
    write_dumps(tmp_path)
    (frame,) = Recording(tmp_path, readers=dump_readers()).frames(1)
    expected = [Traced(name, codes=CODES) for name in ("7", "/a/b:0", "output_1", "y")]
    actual, others = matched(frame, expected)
    assert (list(actual), others) == ([tensor.name for tensor in expected], ["x"])
    np.testing.assert_array_equal(actual["output_1"].codes, -CODES)
