"""What TIDL is known to print, and what it means."""

from pytest_npu.process.logs import KnownMessage

_FATAL = {
    r"TIDL\w+Provider' is not in available provider names": "this is stock onnxruntime, not TI's",
    r"libtidl\w*\.so: cannot open shared object": "the tools folder lacks TI's libraries",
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
    r"Couldn't open inData file|Skipping Range Collection": "the model was left uncalibrated",
    r"to fill the input tensor": "TIDL expects a larger input, and filled the rest with zeros",
    r"Invalid tensor stats": "a tensor's range is infinite or nearly zero; check `preprocess`",
    r"Network version - 0x\w+, Expected version": "the tools and the runtime are of two releases",
    r"does not match size of sTIDL_IOBufDesc_t": "the artifacts are of another release or SoC",
    r"Verify OpenVX graph failed|TIVX_CMD_NODE_CREATE failed": (
        "the graph could not be created, so its outputs mean nothing"
    ),
    r"Input Tensor Dimensions has to be greater": "a tensor's shape is dynamic or unknown",
    r"Could not open .*_tidl_net\.bin file for writing": (
        "the outputs' joined names are too long for a file's name; shorten them"
    ),
    r"is NOT supported for \w+ Operator": "the importer cannot take this operator",
    r"\b[1-9]\d* ERRORS\b": "TIDL's check of the model found errors",
    r"terminate called after throwing|do_recv\(\) expected MSG_ID": "TIDL's native code aborted",
    r"Segmentation fault|dumped core|core dump": "one of TIDL's programs crashed",
    r"^(?!.*Globally (En|Dis)abled).*VX_ZONE_ERROR(?!: *(Enabled|\[tivxObjectDeInit))": (
        "TIDL's runtime failed, and may still have returned numbers"
    ),
}
KNOWN_MESSAGES = [KnownMessage(pattern, meaning, fatal=True) for pattern, meaning in _FATAL.items()]

# After these the network runs on the host, but perhaps not on a board.
MEMORY_WARNINGS = {
    "fails to allocate memory in MSMC": (
        "TIDL could not place the network in on-chip memory in at least one pass"
    ),
    "Skipping Performance Simulation": "TIDL's network compiler did not run, so there is no plan",
}
