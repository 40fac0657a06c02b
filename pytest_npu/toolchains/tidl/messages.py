"""What TIDL is known to print, and what it means."""

import re

from pytest_npu.process.logs import KnownMessage
from pytest_npu.results import Finding

_HARMLESS = r"Globally (En|Dis)abled|VX_ZONE_ERROR: *(Enabled|\[tivxObjectDeInit)"
_FATAL = {
    r"TIDL\w+Provider' is not in available provider names": "this is stock onnxruntime, not TI's",
    r"libtidl\w*\.so: cannot open shared object": "TI's libraries are not in the tools folder",
    r"artifacts_folder (is not empty|directory does not exist)": "TIDL refused its output folder",
    r"Unsupported (tensor_bits|accuracy_level|quantization_scale_type|num_cores)": (
        "this release or SoC does not take that value of the option"
    ),
    r"algInit failed with status = -1120": "the network has a layer that TIDL cannot run",
    r"algInit failed with status = -1121": (
        "the network has no memory plan; try 8 bits, a smaller input, or a deny list"
    ),
    r"algInit failed with status = -1123": "the network was built by another release",
    r"algInit failed with status = -1125": "the network was not calibrated",
    r"algInit failed with status = -1131": "asymmetric quantization failed; try `symmetric: true`",
    r"algInit failed with status": "TIDL could not load the network",
    r"Memory planning failed with return code": "the network compiler found no memory plan",
    r"Failed to run calibration pass": "the tool that collects ranges failed",
    r"Couldn't open (inData|tidlStatsTool) file|Skipping Range Collection": (
        "the model was not calibrated"
    ),
    r"Model with all ranges not supplied": (
        "some layers of the .tflite model are float; try `prequantized: requantize`"
    ),
    r"Entire model will run on ARM": "TIDL did not find its artifacts, and computed on the CPU",
    r"Un-supported Data type in": "a layer has a type that TIDL cannot convert",
    r"to fill the input tensor": "TIDL expects a larger input, and filled the rest with zeros",
    r"Network version - 0x\w+, Expected version": "tools and runtime differ in release",
    r"does not match size of sTIDL_IOBufDesc_t": "the artifacts are from another release or SoC",
    r"Verify OpenVX graph failed|TIVX_CMD_NODE_CREATE failed": (
        "the graph could not be created, so its outputs are invalid"
    ),
    r"Input Tensor Dimensions has to be greater": "a tensor's shape is dynamic or unknown",
    r"Could not open .*_tidl_net\.bin file for writing": (
        "the outputs' joined names are too long for a file name; shorten them"
    ),
    r"is NOT supported for \w+ Operator": "the importer cannot take this operator",
    r"\b[1-9]\d* ERRORS\b": "TIDL's check of the model found errors",
    r"terminate called after throwing|do_recv\(\) expected MSG_ID": "TIDL's native code aborted",
    r"Segmentation fault|dumped core|core dump": "one of TIDL's programs crashed",
    rf"^(?!.*({_HARMLESS})).*VX_ZONE_ERROR": (
        "TIDL's runtime failed, and may still have returned numbers"
    ),
}
KNOWN_MESSAGES = [
    *(KnownMessage(pattern, meaning, fatal=True) for pattern, meaning in _FATAL.items()),
    KnownMessage(_HARMLESS, "TIDL prints this when it starts or ends", harmless=True),
]

# After these the network runs on the host, but perhaps not on a board.
_NO_MEMORY_PLAN = (
    r"fails to allocate memory in MSMC"  # release 8
    r"|Network compiler returned with error or didn't executed"
    r"|Skipping Performance Simulation"
    r"|Could not open \S*perfSimInfo\.bin"
)
_CALIBRATION_STARTS = (
    r"to collect Activations range|fixed point mode for calibration|Calibration for \S+ Started"
)


def memory_findings(log: str) -> list[Finding]:
    """Reports a fixed-point network for which TIDL's network compiler made no memory plan."""
    # Older releases first import the model in float, and always give the warning for that.
    after_float_import = re.split(_CALIBRATION_STARTS, log, maxsplit=1)[-1]
    if not (warning := re.search(_NO_MEMORY_PLAN, after_float_import)):
        return []
    return [
        Finding(
            code="memory-fit",
            message=f"TIDL's network compiler made no memory plan ('{warning[0]:.200}')",
            hint="the network runs in host emulation, but may crash on a board; test it on one",
        )
    ]


def range_findings(log: str) -> list[Finding]:
    if "Invalid tensor stats" not in log:
        return []
    message = "TIDL found a tensor whose range is infinite or too large ('Invalid tensor stats')"
    return [Finding(code="input-range", message=message, hint="check `preprocess`")]


def layers_without_range(log: str) -> list[str]:
    """Returns the tensors of a quantized model that made TIDL run its whole calibration."""
    names = re.findall(r"Range not supplied for layer - \S+ - (.*), running calibration", log)
    return list(dict.fromkeys(names))


def offloads_nothing(log: str) -> bool:
    """Does TIDL's table of nodes show none on the C7x?"""
    return bool(re.search(r"\|\s*C7x\s*\|\s*0\s*\|", log))
