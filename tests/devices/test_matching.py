from pathlib import Path

import numpy as np
import pytest

from pytest_npu.devices.comparison import matched, with_encodings
from pytest_npu.devices.dump_files import saved_names
from pytest_npu.devices.recording import Frame
from pytest_npu.errors import InputError
from pytest_npu.tensors import Encoding, Traced


def test_no_two_tensors_share_a_file():
    assert saved_names(["a/b", "a_b", "../a"]) == {"a/b": "a_b_2", "a_b": "a_b", "../a": "_._a"}


def test_bare_codes_take_sign_and_scale_from_the_emulators_trace():
    codes, encoding = np.array([[0, 3, 250]], np.uint8), Encoding(0.5, 0, 0, 255)
    frame = Frame(Path("board"), traces=[Traced("y", codes=codes.view(np.int8)[None, None])])
    outputs = [Traced("y", encoding.decode(codes))]
    with pytest.raises(InputError, match="save real values"):
        matched(frame, outputs)
    found, _ = matched(frame, with_encodings(outputs, [Traced("y", None, codes, encoding)]))
    assert found["y"].real.tolist() == [[0, 1.5, 125]]


def test_a_saved_output_goes_before_its_trace_however_its_file_is_named():
    traced, saved = np.float32([1, 2]), np.float32([1, 3])
    frame = Frame(Path("board"), {"_head_y": saved}, [Traced("/head/y", traced)])
    found, others = matched(frame, [Traced("/head/y", traced)])
    assert (found["/head/y"].real.tolist(), others) == ([1, 3], [])
