"""Translates a case's options into a quantizer's recipe and Vela's command line."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from pytest_npu.errors import InputError, suggest
from pytest_npu.toolchains.contract import Request

# Vela's flags that affect the result. Vela also accepts abbreviations, so names are checked here.
_SWITCHES = ("force_symmetric_int_weights", "separate_io_regions")
FLAGS = (
    "accelerator_config", "config", "system_config", "memory_mode", "optimise", "arena_cache_size",
    "tensor_allocator", "cpu_tensor_alignment", "cop_format", "ignore_ops",
    "experimental_softmax_int16_neg_exp_range", *_SWITCHES,
)  # fmt: skip
_CHOICES = {
    "optimise": ("Performance", "Size"),
    "tensor_allocator": ("HillClimb", "Greedy", "LinearAlloc"),
    "cop_format": ("COP1", "COP2"),
}
_DEFAULTS = {"optimise": "Performance", "tensor_allocator": "HillClimb", "cpu_tensor_alignment": 16}


def quantizer_options(request: Request) -> dict[str, Any]:
    facts = request.target.facts
    for name, only in (("precision", "integer"), ("bias_correction", False)):
        request.choice(name, [only])
    for name in ("percentile", "layers"):
        request.choice(name, [None])
    bits = request.choice("activation_bits", facts.activation_bits)
    return {
        "activation_bits": bits,
        "weight_bits": request.choice("weight_bits", facts.weight_bits),
        "per_channel": request.choice("per_channel", facts.per_channel),
        "symmetric": request.choice("symmetric", [bits == 16]),  # as TFLite's kernels require
        "range_method": request.choice("range_method", ["minmax"]),
    }


def compiler_options(request: Request) -> dict[str, Any]:
    target = request.target
    if "accelerator_config" not in target.vendor_settings:
        raise InputError(f"the profile of {target.name} needs accelerator_config for vela")
    options: dict[str, Any] = {**_DEFAULTS, **target.vendor_settings}
    for written, value in request.options.items():
        name, refusal = written.replace("-", "_"), partial(request.option_error, written)
        if name not in FLAGS:
            raise refusal(f"vela has no option '{written}'; {suggest(name, FLAGS)}")
        if isinstance(value, bool) != (name in _SWITCHES) or isinstance(value, dict | list | None):
            kind = "true or false" if name in _SWITCHES else "one word or number"
            raise refusal(f"{written} takes {kind}, not {value!r}")
        if value not in _CHOICES.get(name, [value]):
            raise refusal(f"{written} takes {' or '.join(_CHOICES[name])}, not {value!r}")
        if name == "accelerator_config" and _family(value) != _family(options[name]):
            raise refusal(
                f"{written}: {value} conflicts with the target {target.name}, which takes "
                f"{_family(options[name])}-MACS"
            )
        options[name] = value
    return options


def command_line(options: Mapping[str, Any]) -> list[str]:
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not False
    ]


def _family(accelerator: object) -> str:
    return str(accelerator).rpartition("-")[0]
