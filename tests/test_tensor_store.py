import numpy as np
import pytest

from pytest_npu.tensor_store import DamagedRecord, read_records, write_record

TENSORS = {
    "scalar": np.float32(2),
    "empty": np.zeros((0, 4), np.int64),
    "strided é": np.arange(12, dtype=">i2").reshape(3, 4).T,
    "mask": np.array([True, False]),
}


@pytest.fixture
def path(tmp_path):
    with (tmp_path / "store").open("wb") as file:
        write_record(file, {"n": 1}, TENSORS)
    return tmp_path / "store"


def test_it_gives_back_what_was_written(path):
    ((about, tensors),) = read_records(path)
    assert (about, list(tensors)) == ({"n": 1}, list(TENSORS))
    for name, tensor in TENSORS.items():
        np.testing.assert_array_equal(tensors[name], tensor, strict=True)


def test_every_cut_and_every_changed_byte_is_noticed(path):
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[: max(at, 1)], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(DamagedRecord):
                list(read_records(path))
