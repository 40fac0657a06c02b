"""How large a model and a tensor may be. A few bytes of a file can declare any size."""

from collections.abc import Sequence
from math import prod

from pytest_npu.errors import InputError
from pytest_npu.tensors import shape_text

MAX_BYTES = 2 * 2**30  # also the most that protobuf and flatbuffers can hold


def check_bytes(what: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{what} would take more than the limit of {MAX_BYTES >> 30} GiB")


def check_tensor(what: str, shape: Sequence[int], item_size: int = 4) -> None:
    """Narrower values count as four bytes, since they are computed with as float32."""
    check_bytes(f"{what}, of shape {shape_text(tuple(shape))},", prod(shape) * max(item_size, 4))
