"""The known error messages of ktc. If a line matches several, the first applies.

ktc also prints the label of each step that succeeded, so a label alone means nothing.
"""

from pytest_npu.process.logs import KnownMessage

MESSAGES = (
    KnownMessage(
        r'when running "kdp630/unimplemented feature',
        "the only known cause is a GlobalAveragePool that does not fit in on-chip memory; "
        "try `options: {kneron: {datapath_bitwidth_mode: all int8}}`",
        fatal=True,
    ),
    KnownMessage(
        r'when running "kdp\d+/compiler frontend|\bErr: 13[49]\b',
        "the compiler aborted or crashed; one known cause is a Resize. Look for backtrace.log in "
        "the job's folder",
    ),
    KnownMessage(
        r"undefined CPU op \[",
        "neither the NPU nor its CPU has this operator; replace it, or cut the model before it "
        "with `model.outputs`",
        fatal=True,
    ),
    KnownMessage(
        r"External data .* is not loaded", "the weights must be in the model's own file", fatal=True
    ),
    KnownMessage(
        r'compiler invalid input|InvalidProgramInput|when running "kdp\d+/compiler"',
        "the compiler rejected the graph without naming a node; one known cause is a depthwise "
        "ConvTranspose",
    ),
    KnownMessage(
        r", in parse_setup_json_v1$",
        "the NEF simulator crashed while it read the model's outputs; the known cause is an output "
        "with one axis. Export an output of shape [1] as [1, 1]",
    ),
    KnownMessage(
        r"Unsupported model IR version", "the model is newer than the toolchain's onnxruntime"
    ),
    KnownMessage(
        r"cannot import name 'optimizer' from 'onnx'",
        "the old optimizer was started in the onnx1.13 environment, which needs kneronnxopt",
    ),
    KnownMessage(
        r"Inferred shape and existing shape differ in rank",
        "the toolchain infers other shapes than the model declares, often after a Reshape or "
        "Transpose; cut the model before it with `model.outputs`",
    ),
    KnownMessage(
        r"run_updater.*SIGABRT",
        "the quantizer aborted, usually because it ran out of memory; use fewer calibration "
        "samples or `threads`, or raise `memory` in npu.yaml",
    ),
    KnownMessage(
        r"Cannot find the corresponding input image folder",
        "an input of the model has no calibration data",
        fatal=True,
    ),
    KnownMessage(
        r"Assertion .?weight_radix_vect\.size\(\)",
        "an assertion failed in the quantizer; no workaround is known",
        fatal=True,
    ),
    KnownMessage(
        r"Cannot found fixed-point info|only support models after fix point analysis",
        "the compiler was not given a quantized model, so any NEF that it wrote is invalid",
        fatal=True,
    ),
    KnownMessage(
        r'Failure for model ".*" when running|\bErr: -?[1-9]',
        "this step of Kneron's flow failed, even if the call returned normally",
        fatal=True,
    ),
)
