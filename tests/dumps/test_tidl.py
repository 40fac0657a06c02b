import random

import numpy as np
import pytest

from pytest_npu.errors import InputError
from pytest_npu.toolchains.tidl.dumps import read_traces
from tests.dumps.writing import write_tidl

CODES = np.arange(-12, 12, dtype=np.int8).reshape(1, 2, 3, 4)
LAYERS = [(0, "image", CODES, 0.5, 0), (11, "/a/b:0", CODES + 1, 0.1, 3), (10, "191", CODES, 2, 0)]
INFO = "subgraph_0_tidl_net.bin.layer_info.txt"


def names(folder):
    return [layer.name for layer in read_traces(folder)]


@pytest.mark.parametrize("generation", range(3))
@pytest.mark.parametrize("prefix", ["tidl_trace", "C7x_1_resnet18v1.txt_", "trace_1234_", "t_191"])
def test_every_generation_is_read_in_execution_order(tmp_path, generation, prefix):
    layers = read_traces(write_tidl(tmp_path, LAYERS, generation=generation, prefix=prefix))
    assert [layer.name for layer in layers] == ["image", "/a/b:0", "191"]
    assert np.array_equal(layers[1].codes, CODES + 1)
    assert (layers[1].encoding.scale, layers[1].encoding.zero_point) == (pytest.approx(0.1), 3)


@pytest.mark.parametrize(
    ("name", "data_id", "shape"),
    [
        ("onnx_tidl_infer_resnet18v1.txt_0029_00512_00007x00007.y", 29, (1, 512, 7, 7)),
        ("tidl_trace0072_00001_00256_00010x00014.y", 72, (1, 256, 14, 10)),
        (
            "tidl_trace_subgraph_0_0001_0001_0001_00004_00002_000128x00064.y",
            1,
            (1, 1, 4, 2, 64, 128),
        ),
    ],
)
def test_the_names_in_the_vendors_documents(tmp_path, name, data_id, shape):
    (tmp_path / name).write_bytes(bytes(int(np.prod(shape))))
    (layer,) = read_traces(tmp_path)
    assert (layer.name, layer.codes.shape) == (f"dataId {data_id}", shape)


@pytest.mark.parametrize("floats", [True, False])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2"])
def test_width_and_sign_are_recovered(tmp_path, dtype, floats):
    limits = np.iinfo(dtype)
    real = np.random.default_rng(0).normal(0, limits.max / 3, (1, 4, 16, 16))
    codes = np.clip(real, limits.min, limits.max).astype(dtype)
    (layer,) = read_traces(write_tidl(tmp_path, [(1, "x", codes, 0.25, 0)], floats=floats))
    assert layer.codes.dtype == codes.dtype
    assert np.array_equal(layer.codes, codes)


def test_each_subgraph_has_its_own_list(tmp_path):
    for number in (10, 1):
        layers = [(1, f"out{number}", CODES, 1, 0)]
        prefix, info = f"tidl_trace_subgraph_{number}_", f"subgraph_{number}_tidl_net.bin"
        write_tidl(tmp_path, layers, prefix=prefix, info=info)
    (tmp_path / "tidl_trace_subgraph_1_0001_00001_00002_00009x00009_paded.y").write_bytes(b"x")
    assert names(tmp_path) == ["out1", "out10"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff0 0 image \r\n1 11 /a/b:0 \r\n\r\n2 10 191 \r\n",
        "0 0 image \r1 11 /a/b:0 \r2 10 191 \r",
        "0 0 0 image \n1 11 1 /a/b:0 \n2 10 1 191 \n",
        "2\t10\t191\n0\t0\timage\n1\t11\t/a/b:0\n3\t0\t191",
    ],
)
def test_layer_lists_as_they_come(tmp_path, text):
    (write_tidl(tmp_path, LAYERS) / INFO).write_bytes(text.encode())
    assert names(tmp_path) == ["image", "/a/b:0", "191"]


def test_a_list_of_another_build_and_a_short_file_are_refused(tmp_path):
    (write_tidl(tmp_path, LAYERS) / INFO).write_text("0 0 image \n")
    with pytest.raises(InputError, match="does not list the traced dataId 10, 11"):
        read_traces(tmp_path)
    next(tmp_path.glob("*.y")).write_bytes(bytes(23))
    with pytest.raises(InputError, match="23 bytes do not fill"):
        read_traces(tmp_path)


def damaged(data, rng):
    at = rng.randrange(len(data))
    junk = bytes(rng.choices(b"0123456789_x. \n\xff\xc3-", k=rng.randrange(4)))
    return data[:at] + junk + data[at + rng.randrange(4) :]


def test_damage_gives_a_message_or_the_true_codes(tmp_path):
    rng, refused = random.Random(5), 0
    true = {layer[2].tobytes() for layer in LAYERS}
    for index in range(200):
        folder = write_tidl(tmp_path / str(index), LAYERS, floats=False, generation=index % 3)
        if index % 2:
            (folder / INFO).write_bytes(damaged((folder / INFO).read_bytes(), rng))
        else:
            file = rng.choice(sorted(folder.glob("*.y")))
            name = damaged(file.name.encode(), rng).decode(errors="surrogateescape")
            file.rename(folder / name)
        try:
            assert {layer.codes.tobytes() for layer in read_traces(folder)} <= true
        except InputError as error:
            assert str(folder) in str(error)
            refused += 1
    assert 40 < refused < 190
