"""From `quantization` and a case's own options to all the options of a build."""

from collections.abc import Iterator
from dataclasses import replace

from pytest_npu.errors import InputError, format_list
from pytest_npu.results import Finding
from pytest_npu.toolchains.contract import Request
from pytest_npu.toolchains.tidl.flows import (
    IMPORTER,
    LEVELS,
    PROVIDERS,
    SWITCHES,
    USUAL_PERCENTILE,
    Calibration,
    Flow,
    Options,
    Scheme,
)
from pytest_npu.toolchains.tidl.options import option_error

_CLIPPING = Calibration.ACTIVATION_CLIPPING | Calibration.WEIGHT_CLIPPING


def float_options(flow: Flow, given: Options) -> Options:
    return flow.defaults | given | flow.in_float


def fixed_options(flow: Flow, given: Options, request: Request) -> Options:
    translated = flow.defaults | flow.options(_scheme(flow, request))
    options = translated | given
    wanted, got = flow.scheme(translated).described(), flow.scheme(options).described()
    asked = request.quantization.model_dump(exclude_none=True)
    for key in wanted:
        if key in asked and wanted[key] != got[key]:
            culprits = [
                name
                for name, value in given.items()
                if flow.scheme(translated | {name: value}).described()[key] != wanted[key]
            ] or list(given)
            raise option_error(culprits[0], _conflict(key, asked[key], culprits))
    if asked["layers"] and given.get(flow.wide_layers):
        raise option_error(flow.wide_layers, _conflict("layers", "...", [flow.wide_layers]))
    if not got["symmetric"] and False not in request.target.facts.symmetric:
        problem = f"{request.target.name} has no asymmetric quantization"
        raise option_error(flow.style, f"{flow.style} cannot be {options[flow.style]}: {problem}")
    if got["activation_bits"] > 8 and 8 in asked["layers"].values():
        raise InputError(
            "tidl cannot do layers of 8 bits in a 16-bit network; name the 16-bit layers instead",
            key=("quantization", "layers"),
        )
    return options


def keeping_options(flow: Flow, given: Options, request: Request) -> Options:
    """What changes for a model that brings its own scales."""
    options = fixed_options(flow, given, request)
    scheme = flow.scheme(options)
    wide = 16 in request.quantization.layers.values() or options[flow.wide_layers]
    if wide or (scheme.activation_bits, scheme.weight_bits) != (8, 8):
        raise InputError(
            "tidl keeps trained scales at 8 bits only; add `prequantized: requantize`",
            key=("quantization",),
        )
    changes: Options = {flow.prequantized: 1}
    if False in request.target.facts.symmetric and request.quantization.symmetric is None:
        asymmetric = flow.options(replace(scheme, asymmetric=True))
        changes[flow.style] = given.get(flow.style, asymmetric[flow.style])
    return changes


def _conflict(key: str, value: object, options: list[str]) -> str:
    return (
        f"{format_list(options)} conflicts with `{key}: {str(value).lower()}` under "
        "`quantization`; "
        "give one or the other"
    )


def _scheme(flow: Flow, request: Request) -> Scheme:
    """What is left out takes TI's default for the flow."""
    asked = request.quantization
    request.choice("precision", ["integer"])
    bits = request.choice("activation_bits", [16] if asked.weight_bits == 16 else [8, 16])
    weights = request.choice("weight_bits", [8, 4] if flow is IMPORTER and bits == 8 else [bits])
    symmetric = request.choice("symmetric", sorted(request.target.facts.symmetric, reverse=True))
    per_channel = request.choice("per_channel", [False, True] if symmetric else [True])
    methods = [None, "minmax", "percentile"] if symmetric else [None, "minmax"]
    method = request.choice("range_method", methods)
    percentile = asked.percentile or USUAL_PERCENTILE
    if method == "minmax" or not symmetric:
        request.choice("percentile", [None])
    elif flow is PROVIDERS:
        request.choice("percentile", [USUAL_PERCENTILE])

    calibration = flow.scheme(flow.defaults).calibration
    if method == "minmax":
        calibration = calibration & ~_CLIPPING | Calibration.KEEP_OUTLIERS
    elif method or asked.percentile:
        calibration |= Calibration.ACTIVATION_CLIPPING
    if asked.bias_correction is not None:
        calibration &= ~Calibration.BIAS
        calibration |= Calibration.BIAS if asked.bias_correction else 0
    if per_channel and symmetric:
        calibration |= Calibration.PER_CHANNEL
    return Scheme(bits, weights, not symmetric, calibration, percentile)


def ignored_options(
    flow: Flow, given: Options, options: Options, release: tuple[int, ...] | None
) -> Iterator[Finding]:
    """Those that TIDL knows, but would not act on."""
    if flow is not PROVIDERS:
        return
    level = options["accuracy_level"]
    for key, bit in SWITCHES.items():
        if key in given and level in LEVELS and bool(given[key]) != (bit in LEVELS[level]):
            yield Finding(
                code="option-ignored",
                message=f"{key}: {given[key]} has no effect at accuracy_level {level}",
                hint="set accuracy_level: 9",
            )
    if "bias_calibration_factor" in given and release and release[:3] == (11, 2, 4):
        yield Finding(
            code="option-ignored",
            message="TIDL 11.2.4 does not read bias_calibration_factor",
            hint="use `flow: importer` with biasCalibrationFactor",
        )
