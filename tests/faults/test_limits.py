"""What is too large is refused by name, before it costs memory or time."""

import io
import os
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from PIL import Image

from pytest_npu.config.documents import read_document
from pytest_npu.config.schema import Preprocess
from pytest_npu.data.arrays import ArrayFile, load_whole, read_image, read_mask
from pytest_npu.data.preprocessing import Preprocessor
from pytest_npu.devices.dump_files import saved_names
from pytest_npu.errors import InputError
from pytest_npu.models.files import model_digest, open_model
from pytest_npu.models.tflite.flatbuffer import TfliteFile
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.process.logs import MAX_LOG_BYTES, first_error_line
from pytest_npu.tensors import InputSpec
from tests.models.test_files import tflite_bytes

pytestmark = pytest.mark.usefixtures("capped")

YAML = {
    "larger than the limit of 16 MiB": lambda: "#" * (2**24 + 1),
    "16 MiB, aliases included": lambda: f"a: &a {'x' * 2**20}\nb: [{'*a,' * 10**4}]",
    "200000 values": lambda: f"a: &a {{k: [{'1,' * 10**4}]}}\nb:\n" + "  <<: *a\n" * 10**5,
    "32 levels": lambda: (
        "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(600))
    ),
    "(levels deep|nesting depth)": lambda: "a: " + "[" * 10**6,
}


@pytest.mark.parametrize("said", YAML)
def test_yaml(project, said):
    with pytest.raises(InputError, match=rf"a\.yaml:\d+: .*{said}"):
        read_document(project.write("a.yaml", YAML[said]()))


def test_a_file_that_never_ends():
    with pytest.raises(InputError, match="larger than the limit"):
        read_document(Path("/dev/zero"))


def test_a_long_word_that_starts_like_a_number(project):
    word = "1" * 10**6 + "x"
    assert read_document(project.write("a.yaml", f"a: {word}")).data == {"a": word}


@pytest.mark.parametrize(("variants", "said"), [(1001, "1000 variants"), (1000, "10000 cells")])
def test_a_matrix(project, variants, said):
    case = project.add_case("variants:\n" + "".join(f"  v{n}:\n" for n in range(variants)))
    with pytest.raises(InputError, match=rf"net\.npu\.yaml:4: .*more than {said}"):
        Matrix(project.root, ["kl*", "am6*", "tda4vm", "tflm"]).cells(case)


@pytest.mark.parametrize("read", [read_image, read_mask])
@pytest.mark.parametrize("side", [12_000, 100_000])
def test_an_image(tmp_path, read, side):
    Image.new("RGB", (1, 1)).save(path := tmp_path / "a.png")
    png = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    path.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(InputError, match=r"a\.png has more than the limit"):
        read(path)


def test_a_thin_image_that_cropping_would_blow_up():
    prepare = Preprocessor(Preprocess(resize="crop"), InputSpec("x", (1, 3, 224, 224), "float32"))
    with pytest.raises(InputError, match="more than the limit"):
        prepare(np.zeros((1, 60_000, 3), np.uint8))


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
@pytest.mark.parametrize(
    "declared",
    [
        {"shape": (2, 10**5, 10**5)},
        {"shape": (10**12,)},
        {"shape": (10**6, 10**4), "fortran_order": True},
        {"shape": (2, 9), "descr": "S2000000000"},
    ],
)
def test_an_array(tmp_path, declared, suffix):
    header, path = io.BytesIO(), tmp_path / f"a{suffix}"
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False} | declared
    )
    if suffix == ".npy":
        path.write_bytes(header.getvalue())
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("x.npy", header.getvalue())
    for read in (load_whole, lambda path: next(ArrayFile(path, None).rows([0]))):
        with pytest.raises(InputError, match=r"a\.np.*more than the limit"):
            read(path)


def save_model(folder, inputs, body, constants=""):
    text = (
        f'<ir_version: 8, opset_import: ["": 13]> g ({inputs}) => (float y) {constants} {{{body}}}'
    )
    onnx.save(onnx.parser.parse_model(text), folder / "m.onnx")
    return folder / "m.onnx"


@pytest.mark.parametrize(
    ("sizes", "given"), [("1, 100000, 100000", {}), ("1, H, W", {"x": [1, 10**5, 10**5]})]
)
def test_a_models_input(tmp_path, sizes, given):
    with pytest.raises(InputError, match=r"input 'x', of shape \[1, 100000, 100000\], .* 2 GiB"):
        open_model(save_model(tmp_path, f"float[{sizes}] x", "y = Relu (x)"), given, None)


def test_a_tensor_inside_a_model(tmp_path):
    body = "big = Expand (x, to) y = ReduceSum <keepdims = 0> (big)"
    path = save_model(tmp_path, "float[1] x", body, "<int64[2] to = {100000, 100000}>")
    source = open_model(path, {}, None)
    for use in (source.graph, lambda: source.run({"x": np.ones(1, "f")})):
        with pytest.raises(InputError, match=r"tensor 'big', of shape .* 2 GiB"):
            use()


def test_a_tflite_tensor():
    file = TfliteFile(tflite_bytes(), None)
    file.tensors[file.outputs[0]].shape = [1, 40_000, 40_000]
    with pytest.raises(InputError, match="2 GiB"):
        TfliteFile(file.packed(), None)


def test_a_models_files(tmp_path):
    path = save_model(tmp_path, "float[1] x", "y = Add (x, w)", "<float[1] w = {1}>")
    model = onnx.load(path)
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    model.graph.initializer[0].external_data.add(key="location", value="weights")
    path.write_bytes(model.SerializeToString())
    (tmp_path / "weights").touch()
    for grown, said in ((tmp_path / "weights", "its weights would take"), (path, "it would take")):
        os.truncate(grown, 3 * 2**30)  # sparse
        for read in (model_digest, lambda path: open_model(path, {}, None)):
            with pytest.raises(InputError, match=said):
                read(path)
        grown.unlink()


def test_a_full_log_of_short_lines_is_searched_at_both_ends(tmp_path):
    (log := tmp_path / "log").write_bytes(b"ok\n" * (MAX_LOG_BYTES // 3) + b"error: at last\n")
    assert first_error_line(log, ()) == ("error: at last", None)


def test_no_tensors_name_leads_out_of_a_folder(tmp_path):
    names = ["../x", "/etc/x", "..", ".", "a/../../b", "a\\..\\b", "a\0b", "~", "_x"]
    saved = saved_names(names).values()
    assert len(set(saved)) == len(names)
    assert {(tmp_path / name).resolve().parent for name in saved} == {tmp_path.resolve()}


def test_no_variants_name_leads_out_of_a_folder(project):
    with pytest.raises(InputError, match="use letters, digits"):
        Matrix(project.root, ["630"]).cells(project.add_case("variants: {../x: {}}"))
