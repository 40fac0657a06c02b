"""Turns a case's options into arguments of ktc, and checks them against what it really takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_npu.errors import InputError, Key, suggest
from pytest_npu.results import Stage
from pytest_npu.toolchains.contract import Request

Signatures = Mapping[str, Mapping[str, Any]]
"""For each of ktc's functions, the parameters that a case may set, with their defaults."""

IDENTITY = {"id": 32769, "version": "0001"}  # lower ids are reserved
_FUNCTIONS: dict[Stage, tuple[str, ...]] = {
    "convert": ("optimize",),
    "quantize": ("ModelConfig", "evaluate", "analysis"),
    "compile": ("compile",),
}
_DEFAULT_PERCENTAGE_16B = 0.999999


@dataclass(frozen=True)
class Arguments:
    asked: dict[str, Any]
    implied: dict[str, Any]
    """What goes with those that were asked for, in the versions that have it."""
    origins: dict[str, Key]

    @property
    def all(self) -> dict[str, Any]:
        return IDENTITY | self.implied | self.asked


def platform_of(request: Request) -> str:
    if "platform" not in request.target.vendor_settings:
        raise InputError(
            f"the profile of {request.target.name} needs `vendor_settings: {{platform: ...}}`",
            key=("targets",),
        )
    return str(request.target.vendor_settings["platform"])


def translate(request: Request) -> Arguments:
    asked, origins = {}, {}
    for key, name, value in _from_quantization(request):
        asked[name], origins[name] = value, ("quantization", key)
    for name, value in request.options.items():
        # "all int8" is a stricter way of saying 8 bits.
        if name in asked and asked[name] != value and (asked[name], value) != ("int8", "all int8"):
            raise InputError(
                f"{name}: {value} conflicts with `quantization.{origins[name][1]}`; remove one",
                key=("options", request.toolchain, name),
            )
    places: dict[str, Key] = {
        name: ("options", request.toolchain, name) for name in request.options
    }
    asked |= request.options
    return Arguments(asked, _implied(request, asked), places | origins)


def _from_quantization(request: Request) -> list[tuple[str, str, Any]]:
    """The key of `quantization`, and the parameter of `analysis` with the value that it gets."""
    wanted, facts = request.quantization, request.target.facts
    request.choice("precision", ["integer"])
    request.choice("symmetric", [True])
    request.choice("per_channel", [True])
    request.choice("prequantized", ["requantize"])
    found: list[tuple[str, str, Any]] = []
    for key, name, allowed in (
        ("activation_bits", "datapath_bitwidth_mode", list[int](facts.activation_bits)),
        ("weight_bits", "weight_bitwidth_mode", list[int](facts.weight_bits)),
    ):
        if getattr(wanted, key):
            found.append((key, name, f"int{request.choice(key, allowed)}"))

    method = request.choice("range_method", ["percentile", "minmax", "mse"])
    if wanted.percentile and method != "percentile":
        raise InputError(
            f"percentile is for range_method: percentile, not {method}",
            key=("quantization", "percentile"),
        )
    if wanted.range_method or wanted.percentile:
        key = "range_method" if wanted.range_method else "percentile"
        found.append((key, "datapath_range_method", "mmse" if method == "mse" else "percentage"))
    if method == "minmax":
        found.append(("range_method", "percentage", 1.0))
    elif wanted.percentile:
        found.append(("percentile", "percentage", round(wanted.percentile / 100, 12)))

    if wanted.bias_correction is not None:
        found.append(("bias_correction", "optimize", int(wanted.bias_correction)))
    if wanted.layers:
        if platform_of(request) != "730":
            raise InputError(
                f"{request.toolchain} cannot do layers for {request.target.name}; "
                "it sets the widths of single nodes on the KL730 alone",
                key=("quantization", "layers"),
            )
        found.append(("layers", "quan_config", dict(wanted.layers)))  # the build names the nodes
    return found


def _implied(request: Request, asked: Mapping[str, Any]) -> dict[str, Any]:
    implied: dict[str, Any] = {}
    if request.quantization.activation_bits == 16:
        implied = {f"{end}_bitwidth_mode": "int16" for end in ("model_in", "model_out", "cpu_node")}
    narrow, wide = asked.get("percentage"), asked.get("percentage_16b")
    if isinstance(narrow, int | float):
        if isinstance(wide, int | float) and wide < narrow:
            raise InputError(
                f"percentage_16b may not be less than percentage, which is {narrow}",
                key=("options", request.toolchain, "percentage_16b"),
            )
        if narrow > _DEFAULT_PERCENTAGE_16B:
            implied["percentage_16b"] = narrow
    return implied


def effective(
    stage: Stage, request: Request, signatures: Signatures, version: str
) -> dict[str, Any]:
    """Every parameter of the stage's functions. A name that none of ktc's has is refused."""
    known = dict.fromkeys([*IDENTITY, *(name for each in signatures.values() for name in each)])
    for name in request.options:
        if name not in known:
            raise InputError(
                f"ktc {version} has no option '{name}' that a case can set; {suggest(name, known)}",
                key=("options", request.toolchain, name),
            )
    defaults = {k: v for function in _FUNCTIONS[stage] for k, v in signatures[function].items()}
    if stage == "convert":
        return {name: request.options.get(name, value) for name, value in defaults.items()}
    arguments = translate(request)
    for name in arguments.asked.keys() - known.keys():
        raise InputError(
            f"ktc {version} cannot do {arguments.origins[name][1]}, as it has no option '{name}'",
            key=arguments.origins[name],
        )
    values = {name: arguments.all.get(name, value) for name, value in (IDENTITY | defaults).items()}
    return {"platform": platform_of(request), **values}
