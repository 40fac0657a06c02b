"""What ktc is known to print. Where one line fits several, the first holds."""

from pytest_npu.process.logs import KnownMessage

MESSAGES = (
    KnownMessage(
        r"kdp630/unimplemented feature",
        "a general label; its one known cause is a GlobalAveragePool that overflows on-chip "
        "memory. Try `options: {kneron: {datapath_bitwidth_mode: all int8}}`",
        fatal=True,
    ),
    KnownMessage(
        r"kdp520/compiler frontend",
        "the compiler refused the graph. If this is v0.23.1, which has such a fault, use v0.23.0",
    ),
    KnownMessage(
        r"kdp\d+/compiler frontend|\bErr: 13[49]\b",
        "the compiler aborted or crashed, as it has on graphs with a Resize; see backtrace.log",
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
        r"compiler invalid input|InvalidProgramInput|kdp\d+/compiler\"",
        "the compiler refused the graph and names no node; a depthwise ConvTranspose does this",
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
        "the quantizer aborted, most often for lack of memory; use fewer calibration samples or "
        "`threads`, or raise `memory` in npu.yaml",
    ),
    KnownMessage(
        r"Cannot find the corresponding input image folder",
        "an input of the model has no calibration data",
        fatal=True,
    ),
    KnownMessage(
        r"Assertion .?weight_radix_vect\.size\(\)",
        "a fault in the quantizer, for which no cure is known",
        fatal=True,
    ),
    KnownMessage(
        r"Cannot found fixed-point info|only support models after fix point analysis",
        "the compiler was not given a quantized model, so any NEF that it wrote is meaningless",
        fatal=True,
    ),
    KnownMessage(
        r'Failure for model ".*" when running|\bErr: -?[1-9]',
        "this step of Kneron's flow failed, though the call may have returned normally",
        fatal=True,
    ),
)
