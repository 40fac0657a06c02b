"""A stand-in for Kneron's ktc: its documented signatures and failures, and none of its code."""

import sys
from pathlib import Path

from ktc import arithmetic, onnx_optimizer
from ktc.flow import ModelConfig, compile
from ktc.image import FAULT, MINOR, misbehave, segfault
from ktc.signatures import INFERENCE, documented

__all__ = ["ModelConfig", "compile", "kneron_inference", "onnx_optimizer"]


@documented(INFERENCE)
def kneron_inference(given):
    assert isinstance(given["platform"], int) and isinstance(given["pre_results"], list)
    assert given["data_type"] in ("float", "fixed")
    feeds = dict(zip(given["input_names"], map(arithmetic.in_onnx_layout, given["pre_results"])))
    if given["onnx_file"] and not given["nef_file"]:
        run = arithmetic.session(Path(given["onnx_file"]).read_bytes()).run
        return run(given["reordering"], feeds)

    misbehave("csim" if given["nef_file"] else "dynasty")
    header, model_bytes = arithmetic.load(given["nef_file"] or given["bie_file"])
    if int(header["platform"]) != given["platform"]:
        if MINOR < 23:
            segfault()
        sys.exit("the model is for another platform")
    # Without `reordering`, no order is promised.
    names = given["reordering"] or header["outputs"][::-1]
    results = list(arithmetic.simulate(header, model_bytes, feeds, names).values())
    if given["data_type"] == "fixed":
        if given["nef_file"] and FAULT == "csim is one step off":
            results[0][1].flat[0] -= 1
        return [codes for _, codes in results]
    if not given["nef_file"]:
        return [real for real, _ in results]
    # As seen: the NEF's scale is stored short, and its 16-bit floats are half their value.
    return [real * (0.5 if header["wide"] else 1.0000005) for real, _ in results]
