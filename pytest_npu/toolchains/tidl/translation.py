"""Translates `quantization` and a case's own options into all the options of a build."""

from collections.abc import Iterator

from pytest_npu.errors import InputError, format_list
from pytest_npu.results import Finding
from pytest_npu.toolchains.contract import Request
from pytest_npu.toolchains.tidl.flows import (
    DELEGATES,
    IMPORTER,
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
    """Returns the options that change when a quantized model keeps its own scales."""
    options = fixed_options(flow, given, request)
    scheme = flow.scheme(options)
    wide = 16 in request.quantization.layers.values() or options[flow.wide_layers]
    if wide or (scheme.activation_bits, scheme.weight_bits) != (8, 8):
        raise InputError(
            "tidl keeps a model's own scales at 8 bits only; add `prequantized: requantize`",
            key=("quantization",),
        )
    if flow is DELEGATES:
        return {flow.style: flow.styles["tflite"]}
    changes: Options = {flow.prequantized: 1}
    asked = request.quantization
    if False in request.target.facts.symmetric and not (asked.symmetric or asked.power_of_two):
        changes[flow.style] = given.get(flow.style, flow.styles["asymmetric"])
    return changes


def check_keeping(flow: Flow, given: Options, keep: bool) -> None:
    """Refuses TI's own options for quantized models where they contradict what the build does."""
    tflite_style = given.get(flow.style) == flow.styles["tflite"]
    if tflite_style and flow is not DELEGATES:
        message = f"{flow.style}: {given[flow.style]} needs a .tflite model and `flow: tflite`"
        raise option_error(flow.style, message)
    key = flow.style if flow is DELEGATES else flow.prequantized
    if key in given and (tflite_style if flow is DELEGATES else bool(given[key])) != keep:
        raise option_error(
            key,
            f"{key}: {given[key]} conflicts with a model whose own scales are "
            f"{'kept' if keep else 'absent or discarded'}; use `quantization.prequantized`",
        )
    if flow is DELEGATES and given.get(flow.prequantized):
        message = f"{flow.prequantized} is for ONNX models; use `quantization.prequantized`"
        raise option_error(flow.prequantized, message)


def _conflict(key: str, value: object, options: list[str]) -> str:
    return (
        f"{format_list(options)} conflicts with `{key}: {str(value).lower()}` under "
        "`quantization`; "
        "give one or the other"
    )


def _scheme(flow: Flow, request: Request) -> Scheme:
    """Completes `quantization` with TI's defaults for the flow."""
    asked = request.quantization
    request.choice("precision", ["integer"])
    bits = request.choice("activation_bits", [16] if asked.weight_bits == 16 else [8, 16])
    weights = request.choice("weight_bits", [8, 4] if flow is IMPORTER and bits == 8 else [bits])
    symmetric = request.choice("symmetric", sorted(request.target.facts.symmetric, reverse=True))
    per_channel = request.choice("per_channel", [False, True] if symmetric else [True])
    power_of_two = request.choice("power_of_two", [False, True] if symmetric else [False])
    methods = [None, "minmax", "percentile"] if symmetric else [None, "minmax"]
    method = request.choice("range_method", methods)
    percentile = asked.percentile or USUAL_PERCENTILE
    if method == "minmax" or not symmetric:
        request.choice("percentile", [None])
    elif flow is not IMPORTER:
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
    return Scheme(bits, weights, not symmetric, calibration, percentile, power_of_two)


def ignored_options(
    flow: Flow, given: Options, options: Options, release: tuple[int, ...] | None
) -> Iterator[Finding]:
    """Reports the options that TIDL knows, but would not act on."""
    if flow is IMPORTER:
        return
    level, effective = options["accuracy_level"], flow.scheme(options).calibration
    asymmetric = options[flow.style] == flow.styles["asymmetric"]
    for key, bit in SWITCHES.items():
        if key not in given or bool(given[key]) == (bit in effective):
            continue
        if asymmetric and bit is not Calibration.BIAS:
            where, hint = "with asymmetric quantization", "remove the option"
        else:
            where, hint = f"at accuracy_level {level}", "set accuracy_level: 9"
        message = f"{key}: {given[key]} has no effect {where}"
        yield Finding(code="option-ignored", message=message, hint=hint)
    if given.get("accuracy_level") == 0 and Calibration.BIAS in effective:
        yield Finding(
            code="option-ignored",
            message="with asymmetric quantization, TIDL calibrates biases at accuracy_level 0 too",
            hint="set `quantization.bias_correction: false`",
        )
    if "bias_calibration_factor" in given and release and release[:3] == (11, 2, 4):
        yield Finding(
            code="option-ignored",
            message="TIDL 11.2.4 does not read bias_calibration_factor",
            hint="use `flow: importer` with biasCalibrationFactor",
        )
