"""Files that are missing, damaged, or in several parts."""

import numpy as np
import onnx
import pytest

from pytest_npu.errors import InputError
from pytest_npu.models.files import model_digest, open_model
from tests import tiny_model
from tests.models.onnx_builder import model_of, weights
from tests.models.stages import assert_same_outputs, converted, noise
from tests.models.tflite.int8_operators import EXACT, Int8Net


def use(path):
    model_digest(path)
    source = open_model(path, {}, None)
    source.run(noise(source))
    source.parameters()
    source.graph()


def onnx_bytes():
    return tiny_model.classifier().SerializeToString()


def tflite_bytes():
    net = Int8Net(0, ties=False)
    EXACT["CONV_2D"](net)
    return net.packed()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.onnx", None, "cannot be read: No such file"),
        ("m.onnx", b"", "is empty"),
        ("m.tflite", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("m.onnx", b"<!DOCTYPE html><html>Not Found</html>", "is not an ONNX model"),
        ("m.pt", b"PK\x03\x04" + bytes(60), "is not an ONNX model"),
        ("m.tflite", onnx_bytes(), "is not a TFLite model"),
    ],
    ids=["missing", "empty", "pointer", "page", "archive", "misnamed"],
)
def test_what_is_no_model_is_refused(name, content, message, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        use(tmp_path / name)


def test_a_tflite_file_is_known_by_its_content(tmp_path):
    (path := tmp_path / "model.bin").write_bytes(tflite_bytes())
    assert open_model(path, {}, None).inputs[0].dtype == "int8"


@pytest.mark.parametrize(("name", "whole"), [("m.onnx", onnx_bytes), ("m.tflite", tflite_bytes)])
def test_a_file_cut_short_is_refused(name, whole, tmp_path):
    data, path = whole(), tmp_path / name
    for length in range(1, len(data) - 8, 41):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match=r"is not an? \w+ model|damaged or incomplete"):
            use(path)


@pytest.mark.parametrize(("name", "whole"), [("m.onnx", onnx_bytes), ("m.tflite", tflite_bytes)])
def test_a_flipped_bit_raises_nothing_but_input_errors(name, whole, tmp_path):
    """A flip in a weight leaves a valid model, which nothing can tell from the intended one."""
    rng, path, refused = np.random.default_rng(0), tmp_path / name, 0
    intact = whole()
    for _ in range(50):
        data = bytearray(intact)
        data[rng.integers(len(data))] ^= 1 << rng.integers(8)
        path.write_bytes(data)
        try:
            use(path)
        except InputError:
            refused += 1
    assert 5 < refused < 45


@pytest.fixture
def split_model(tmp_path):
    (path := tmp_path / "models" / "m.onnx").parent.mkdir()
    model = model_of("y = Conv (x, w)", w=weights(5, 4, 3, 3))
    onnx.save(model, path, save_as_external_data=True, location="m.data", size_threshold=0)
    return path


def test_external_data_is_read_and_is_part_of_the_digest(split_model):
    source, before = open_model(split_model, {}, None), model_digest(split_model)
    graph = converted(source)
    np.testing.assert_array_equal(graph.constants["w"], weights(5, 4, 3, 3))
    assert_same_outputs(source, graph)
    split_model.with_suffix(".data").write_bytes(bytes(720))
    assert model_digest(split_model) != before


def test_missing_or_short_external_data_is_refused(split_model):
    split_model.with_suffix(".data").write_bytes(bytes(100))
    with pytest.raises(InputError, match="its weights cannot be read"):
        use(split_model)
    split_model.with_suffix(".data").unlink()
    with pytest.raises(InputError, match=r"'m\.data', which is not in its folder"):
        use(split_model)


@pytest.mark.parametrize("reader", [model_digest, lambda path: open_model(path, {}, None)])
@pytest.mark.parametrize("location", ["../moved.data", "{folder}/moved.data", "link.data"])
def test_external_data_outside_the_folder_is_not_read(split_model, location, reader, tmp_path):
    moved = split_model.with_suffix(".data").rename(tmp_path / "moved.data")
    split_model.with_name("link.data").symlink_to(moved)
    model = onnx.load(split_model, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(folder=tmp_path)
    split_model.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside the model's folder"):
        reader(split_model)


def test_a_node_that_reads_what_nothing_makes_is_named(tmp_path):
    onnx.save(model_of("[sum] y = Add (x, absent)"), tmp_path / "m.onnx")
    with pytest.raises(InputError, match="node 'sum' reads 'absent'"):
        use(tmp_path / "m.onnx")
