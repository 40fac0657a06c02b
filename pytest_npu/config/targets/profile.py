"""What a profile says about a chip."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from pytest_npu.config.validation import ConfigModel

Rounding = Literal["half_up", "half_even", "half_away", "floor", "double"]
OperatorClass = Literal["default", "conv", "add", "mul", "pool"]
Trait = Literal[
    "rank", "variable_inputs", "kernel", "kernel_max", "kernel_min", "square_kernel", "stride",
    "stride_max", "stride_down", "stride_across", "square_stride", "stride_within_kernel",
    "kernel_equals_stride", "dilation", "depthwise", "ceil_mode", "counts_padding", "rows", "plane",
    "axis", "moves_batch", "keepdims", "clip_min", "mode", "coordinates", "scale", "both_axes",
    "pad_max", "zero_fill", "spatial_only", "step", "indices", "index_rank", "block", "exponent",
    "plain_gemm", "permutation", "channels",
]  # fmt: skip
Scalar = bool | int | float | str


class Between(ConfigModel):
    min: float | None = None
    max: float | None = None


Condition = Scalar | list[Scalar] | Between
Form = dict[Trait, Condition]
"""A form of an operator that the chip runs: every trait meets its condition."""


class Capabilities(ConfigModel):
    """In a list of choices, the first is the default."""

    activation_bits: Annotated[list[Literal[8, 16]], Field(min_length=1)]
    weight_bits: Annotated[list[Literal[4, 8, 16]], Field(min_length=1)]
    symmetric: Annotated[list[bool], Field(min_length=1)]
    per_channel: Annotated[list[bool], Field(min_length=1)]
    significant_bits_of_16: Literal[15, 16] = 16
    unsigned_when_positive: bool = False
    weights_widen_with_activations: bool = False
    bias_correction: bool = False
    bias_bits: dict[Literal["narrow", "wide"], Annotated[int, Field(ge=16, le=64)]] = {}
    multiplier_bits: dict[OperatorClass, Annotated[int, Field(ge=0, le=31)]] = {}
    rounding: dict[OperatorClass, Rounding] = {}
    weight_rounding: Literal["half_even", "half_away"] = "half_even"
    pool_reciprocal_bits: Annotated[int, Field(ge=8, le=16)] | None = None
    tflite_arithmetic: bool = False
    operators: dict[str, list[Form] | None] = {}
    """Empty for a chip that only its vendor's toolchain can build for."""
    model_mb: float | None = None
    global_pool_bytes: int | None = None
    global_pool_hint: str | None = None
    max_layers: int | None = None
    on_chip_kib: int | None = None

    @model_validator(mode="after")
    def _has_arithmetic(self) -> Self:
        for name in ("multiplier_bits", "rounding") if self.operators else ():
            if "default" not in getattr(self, name):
                raise ValueError(f"{name} needs a 'default' entry")
        return self

    @field_validator("multiplier_bits")
    @classmethod
    def _shift_needs_weights(cls, value: dict[str, int]) -> dict[str, int]:
        if any(bits < 4 for name, bits in value.items() if name != "conv"):
            raise ValueError("only 'conv' can go below 4 bits: its weights absorb the rest")
        return value


class Profile(ConfigModel):
    name: str
    aliases: list[str] = []
    description: str = ""
    vendor_toolchain: str | None = None
    default_toolchain: str
    vendor_settings: dict[str, Scalar] = {}
    """How the vendor's toolchain selects this chip."""
    facts: Capabilities
    inferred: list[str] = []
    """Dotted names of the facts that are our reasoning, not the vendor's word."""
