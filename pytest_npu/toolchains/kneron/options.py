"""Translates a case's options into arguments of ktc, and checks them against its signatures."""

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
_COMPILE_ONLY = ("compiler_tiling", "partial_graph_search")  # `analysis` lacks this value
_DEFAULT_PERCENTAGE_16B = 0.999999


@dataclass(frozen=True)
class Arguments:
    asked: dict[str, Any]
    implied: dict[str, Any]
    """Arguments that the asked ones need. A version that lacks one does not get it."""
    origins: dict[str, Key]

    def for_stage(self, stage: Stage) -> dict[str, Any]:
        arguments = IDENTITY | self.implied | self.asked
        if stage == "compile":
            return arguments
        return {name: value for name, value in arguments.items() if (name, value) != _COMPILE_ONLY}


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
    """Each key of `quantization` that is set, with a parameter of `analysis` and its value."""
    wanted, facts = request.quantization, request.target.facts
    request.choice("precision", ["integer"])
    request.choice("symmetric", [True])
    request.choice("per_channel", [True])
    request.choice("prequantized", ["requantize"])
    translated: list[tuple[str, str, Any]] = []
    for key, name, allowed in (
        ("activation_bits", "datapath_bitwidth_mode", list[int](facts.activation_bits)),
        ("weight_bits", "weight_bitwidth_mode", list[int](facts.weight_bits)),
    ):
        if getattr(wanted, key):
            translated.append((key, name, f"int{request.choice(key, allowed)}"))

    method = request.choice("range_method", ["percentile", "minmax", "mse"])
    if wanted.percentile and method != "percentile":
        raise InputError(
            f"percentile is for range_method: percentile, not {method}",
            key=("quantization", "percentile"),
        )
    if wanted.range_method or wanted.percentile:
        key = "range_method" if wanted.range_method else "percentile"
        translated.append(
            (key, "datapath_range_method", "mmse" if method == "mse" else "percentage")
        )
    if method == "minmax":
        translated.append(("range_method", "percentage", 1.0))
    elif wanted.percentile:
        translated.append(("percentile", "percentage", round(wanted.percentile / 100, 12)))

    if wanted.bias_correction is not None:
        translated.append(("bias_correction", "optimize", int(wanted.bias_correction)))
    if wanted.layers:
        if platform_of(request) != "730":
            raise InputError(
                f"{request.toolchain} cannot do layers for {request.target.name}; "
                "Kneron sets the widths of single nodes only on the KL730",
                key=("quantization", "layers"),
            )
        translated.append(
            ("layers", "quan_config", dict(wanted.layers))
        )  # the build names the nodes
    return translated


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
    """The value of every parameter of the stage's functions. Unknown options are refused."""
    known = dict.fromkeys([*IDENTITY, *(name for names in signatures.values() for name in names)])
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
            f"ktc {version} cannot do {arguments.origins[name][1]}, "
            f"because it has no option '{name}'",
            key=arguments.origins[name],
        )
    given = arguments.for_stage(stage)
    values = {name: given.get(name, value) for name, value in (IDENTITY | defaults).items()}
    return {"platform": platform_of(request), **values}
