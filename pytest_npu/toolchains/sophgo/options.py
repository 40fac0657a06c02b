"""Turns a case's options into those of TPU-MLIR's three steps."""

from typing import Any

from pytest_npu.errors import InputError, suggest
from pytest_npu.toolchains.contract import Request

_FLAG = (False, True)
# By step, the flags of run_calibration and model_deploy that a case can set. Each has its choices,
# the default first. TPU-MLIR passes values through a shell, so none is free text.
_CALIBRATION: dict[str, Any] = {"tune_num": 5, "histogram_bin_num": 2048}
_LOWERING: dict[str, tuple[Any, ...]] = {
    "high_precision": _FLAG,
    "matmul_perchannel": _FLAG,
    "do_winograd": _FLAG,
    "gelu_mode": ("normal", "tanh", "sigm"),
    "num_core": (1, 2),
}
_CODEGEN: dict[str, tuple[Any, ...]] = {
    "quant_input": (True, False),
    "quant_output": (True, False),
    "opt": (2, 1, 3),
    "disable_layer_group": _FLAG,
    "disable_topo_sort": _FLAG,
    "disable_affine": _FLAG,
    "op_divide": _FLAG,
}
_FLOAT_TOLERANCE = 8
_NAMES = (*_CALIBRATION, *_LOWERING, *_CODEGEN, "quantize", "float_tolerance")
_METHODS = {"entropy": "kl", "minmax": "max", "mse": "mse", "percentile": "percentile9999"}


def check_names(request: Request) -> None:
    for name in request.options:
        if name not in _NAMES:
            message = f"{request.toolchain} has no option '{name}'; {suggest(name, _NAMES)}"
            raise request.option_error(name, message)


def float_types(request: Request) -> list[str]:
    """The chip's float types. `layers` uses the first."""
    return str(_setting(request, "float_types")).split()


def mode(request: Request) -> str:
    """The value of model_deploy's --quantize."""
    floats = float_types(request)
    precisions = ["integer", "float16"] if "F16" in floats else ["integer"]
    usual = "F16" if request.choice("precision", precisions) == "float16" else "INT8"
    chosen = str(_chosen(request, "quantize", tuple(dict.fromkeys([usual, "INT8", *floats]))))
    if chosen != usual and request.quantization.precision:
        message = f"quantize: {chosen} conflicts with quantization.precision; remove one"
        raise request.option_error("quantize", message)
    if chosen != "INT8":
        request.refuse_integer_options()
        for name in _CALIBRATION.keys() & request.options.keys():
            raise request.option_error(name, f"{name} has no meaning in {chosen}; remove the key")
    return chosen


def calibration_options(request: Request) -> dict[str, Any]:
    """The flags of run_calibration. Empty for a float mode."""
    if mode(request) != "INT8":
        return {}
    request.choice("bias_correction", [False])
    request.choice("percentile", [99.99])
    methods = ["percentile"] if request.quantization.percentile else list(_METHODS)
    counts = {name: _whole(request, name, default) for name, default in _CALIBRATION.items()}
    return {"cali_method": _METHODS[request.choice("range_method", methods)], **counts}


def lowering_options(request: Request) -> dict[str, Any]:
    if request.quantization.activation_bits == 16:
        raise InputError(
            f"{request.toolchain} has no 16-bit integers, so it cannot do activation_bits: 16; use "
            f"`options: {{{request.toolchain}: {{quantize: {float_types(request)[0]}}}}}`",
            key=("quantization", "activation_bits"),
        )
    facts = request.target.facts
    request.choice("weight_bits", facts.weight_bits)
    request.choice("per_channel", facts.per_channel)
    return {
        "chip": _setting(request, "chip"),
        "mode": mode(request),
        "asymmetric": not request.choice("symmetric", facts.symmetric),
        **{name: _chosen(request, name, choices) for name, choices in _LOWERING.items()},
    }


def codegen_options(request: Request) -> dict[str, Any]:
    return {name: _chosen(request, name, choices) for name, choices in _CODEGEN.items()}


def codegen_arguments(request: Request) -> dict[str, Any]:
    """As model_deploy passes them on; the compiler's own defaults differ."""
    arguments = codegen_options(request) | {"model_version": "latest", "gdma_check": False}
    arguments["enable_affine"] = not arguments.pop("disable_affine")
    return arguments


def float_tolerance(request: Request) -> int:
    return _whole(request, "float_tolerance", _FLOAT_TOLERANCE)


def _setting(request: Request, name: str) -> object:
    if name not in request.target.vendor_settings:
        raise InputError(f"the profile of {request.target.name} needs vendor_settings.{name}")
    return request.target.vendor_settings[name]


def _chosen(request: Request, name: str, choices: tuple[Any, ...]) -> Any:
    value = request.options.get(name, choices[0])
    if value not in choices or type(value) is not type(choices[0]):
        words = " or ".join(str(c).lower() if isinstance(c, bool) else str(c) for c in choices)
        raise request.option_error(name, f"{name} takes {words}, not {value!r}")
    return value


def _whole(request: Request, name: str, default: int) -> int:
    value = request.options.get(name, default)
    if type(value) is not int or value < 0:
        raise request.option_error(name, f"{name} takes a whole number, not {value!r}")
    return value
