"""A stand-in for Kneron's ktc. ../README.md has the keys of its sources."""

import sys
from pathlib import Path

from ktc import arithmetic, onnx_optimizer
from ktc.flow import ModelConfig, compile
from ktc.image import FAULT, misbehave, note_simulation
from ktc.signatures import INFERENCE, documented

__all__ = ["ModelConfig", "compile", "kneron_inference", "onnx_optimizer"]


def parse_setup_json_v1(shapes):
    """[v0.33 scripts] Unpacking a NEF reads axis 1 of every output, in a function of this name."""
    return [shape[1] for shape in shapes]


@documented(INFERENCE)
def kneron_inference(given):
    # [inference source] The types, and the order of priority: NEF, ONNX, BIE.
    assert isinstance(given["platform"], int) and isinstance(given["pre_results"], list)
    assert given["data_type"] in ("float", "fixed")
    feeds = dict(zip(given["input_names"], given["pre_results"]))
    kind = next(kind for kind in ("nef", "onnx", "bie") if given[f"{kind}_file"])
    note_simulation(kind, given["data_type"])
    if kind == "onnx":
        run = arithmetic.session(Path(given["onnx_file"]).read_bytes()).run
        return run(given["reordering"], feeds)

    misbehave("csim" if kind == "nef" else "dynasty")
    header, model_bytes = arithmetic.load(given[f"{kind}_file"])
    if int(header["platform"]) != given["platform"]:
        sys.exit("the model is for another platform")  # [inference source] errors become exits
    names = given["reordering"] or header["outputs"][::-1]  # [assumed] no order is promised
    results = list(arithmetic.simulate(header, model_bytes, feeds, names).values())
    if kind == "nef":
        results = [_as_csim_gives(header, real, codes) for real, codes in results]
        if FAULT == "csim is one step off":
            results[0][1].flat[0] -= 1
    return [codes if given["data_type"] == "fixed" else real for real, codes in results]


def _as_csim_gives(header, real, codes):
    parse_setup_json_v1([real.shape])
    # [v0.33 notes] The codes are the BIE's. The scale is stored with fewer digits, and 16-bit
    # floats are half their value, as the radix of the doubled transport word is applied.
    real = real * (0.5 if header["wide"] else 1.0000005)
    if FAULT == "compile stores a wrong scale":
        real = real * 3
    if FAULT == "csim gives four axes":  # [v0.32 files] the NPU's shape of 1x14x8400 ends in a 1
        shape = real.shape + (1,) * (4 - real.ndim)
        real, codes = real.reshape(shape), codes.reshape(shape)
    return real, codes
