import struct

import numpy as np
import pytest

from pytest_npu.errors import FindingError
from pytest_npu.fixedpoint import binary
from tests.fixedpoint.networks import Network, run_both, shipped

PREFIX_BYTES = 44


def build():
    net = Network()
    x = net.node("Conv", net.input(1, 3, 6, 6), net.normal(4, 3, 3, 3), net.normal(4), name="größe")
    x = net.node("Concat", net.node("Sin", x), net.normal(1, 1, 4, 4), axis=1)
    net.finish(net.node("Sigmoid", x))
    samples = net.samples()
    return net.quantize(shipped("kl630"), samples, layers={"Sigmoid*": 16}).program, samples


@pytest.fixture(scope="module")
def data():
    return binary.serialize(build()[0])


@pytest.fixture
def load(tmp_path):
    def load(data, target="kl630"):
        path = tmp_path / "model.npub"
        path.write_bytes(data)
        return binary.load(path, target)

    return load


def test_a_loaded_program_computes_the_same_on_every_layer(load, data):
    program, samples = build()
    loaded = load(data)
    assert (loaded.tensors, loaded.layers()) == (program.tensors, program.layers())
    np.testing.assert_equal(run_both(loaded, samples), run_both(program, samples))


def test_the_same_model_gives_the_same_bytes(load, data):
    assert binary.serialize(build()[0]) == data == binary.serialize(load(data))


def test_8_bit_weights_take_a_byte_each():
    net = Network()
    net.finish(net.node("Gemm", net.input(1, 500), net.normal(500, 100)))
    size = len(binary.serialize(net.quantize(shipped("kl630"), net.samples()).program))
    assert 50_000 < size < 52_000


def test_another_targets_binary_is_refused(load, data):
    with pytest.raises(FindingError, match="built for kl630, not for kl720") as raised:
        load(data, "kl720")
    assert raised.value.code == "target-mismatch"


def test_another_format_is_refused(load, data):
    with pytest.raises(
        FindingError, match=f"has format 99; this release reads format {binary.FORMAT}"
    ):
        load(data[:4] + struct.pack("<I", 99) + data[8:])


def test_any_damage_is_reported_with_the_files_name(load, data):
    rng = np.random.default_rng(0)
    places = [*range(PREFIX_BYTES), *rng.integers(len(data), size=60).tolist(), len(data) - 1]
    damaged = [data + b"\0", *(data[:place] for place in places)]
    for place in places:
        flipped = data[place] ^ 1 << int(rng.integers(8))
        damaged.append(data[:place] + bytes([flipped]) + data[place + 1 :])
    for each in damaged:
        with pytest.raises(FindingError, match=r"model\.npub (is|has) ") as raised:
            load(each)
        assert raised.value.code == "toolchain-error"
