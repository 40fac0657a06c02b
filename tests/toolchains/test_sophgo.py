"""What the sophgo toolchain decides without the vendor's software."""

from types import SimpleNamespace

import pytest

from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Catalogue
from pytest_npu.errors import InputError
from pytest_npu.toolchains import Request
from pytest_npu.toolchains.sophgo import Sophgo, driver

CHIPS = "cv180x", "cv181x", "cv182x", "cv183x", "cv184x", "cv186x", "bm1684", "bm1684x", "bm1688"


def effective(tmp_path, chip, quantization, options):
    (target,) = Catalogue().match(chip)
    toolchain = Sophgo("sophgo", {}, tmp_path)
    assert toolchain.serves(target)
    request = Request("sophgo", target, Quantization(**quantization), options)
    return toolchain.options("quantize", request) | toolchain.options("compile", request)


@pytest.mark.parametrize("chip", CHIPS)
def test_the_defaults_are_the_vendors(tmp_path, chip):
    expected = {"chip": chip, "mode": "INT8", "asymmetric": False, "cali_method": "kl", "opt": 2}
    assert expected.items() <= effective(tmp_path, chip, {}, {}).items()


@pytest.mark.parametrize(
    ("chip", "quantization", "options", "message"),
    [
        ("cv181x", {"symmetric": False}, {}, "cannot do symmetric: false"),
        ("cv181x", {"precision": "float16"}, {}, "cannot do precision: float16"),
        ("cv181x", {"activation_bits": 16}, {}, "quantize: BF16"),
        ("cv181x", {}, {"quantize": "F16"}, "takes INT8 or BF16"),
        ("bm1688", {"precision": "float16"}, {"quantize": "BF16"}, "conflicts"),
        ("bm1688", {"symmetric": False}, {"quantize": "F16"}, "symmetric has no meaning"),
        ("bm1688", {"precision": "float16"}, {"tune_num": 1}, "tune_num has no meaning"),
        ("bm1688", {"percentile": 99}, {}, "it takes 99.99"),
        ("bm1688", {}, {"gelu_mode": "tanh; ls"}, "takes normal or tanh or sigm"),
        ("bm1688", {}, {"opt": True}, "takes 2 or 1 or 3"),
        ("bm1688", {}, {"float_tolerance": -1}, "takes a whole number"),
        ("bm1688", {}, {"tune_nums": 1}, "did you mean 'tune_num'"),
    ],
)
def test_what_it_cannot_do_is_refused(tmp_path, chip, quantization, options, message):
    with pytest.raises(InputError, match=message):
        effective(tmp_path, chip, quantization, options)


@pytest.mark.parametrize(
    ("kind", "encoding", "allowed"),
    [("f16", None, 8), ("!quant.uniform<i8:f32, 0.5>", (0.5, 0, -128, 127), 1), ("i32", None, 0)],
)
def test_the_float_tolerance_does_not_cover_an_index(kind, encoding, allowed):
    """TPU-MLIR lowers ArgMax to a layer that reads f32 and gives i32."""
    assert driver.allowed_error(SimpleNamespace(type=kind, encoding=encoding), 8) == allowed
