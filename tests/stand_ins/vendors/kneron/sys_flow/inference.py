"""A stand-in for the private API that dumps layers."""

import numpy as np
from ktc import arithmetic
from ktc.image import MINOR

if MINOR < 23:
    raise ImportError("this release has no such module")


def get_model_io(bie, platform):
    header, _ = arithmetic.load(bie)
    assert int(header["platform"]) == platform
    return header["inputs"], header["outputs"], {}, {}


def inference_dynasty_fx(
    bie, platform, samples, input_nodes, out_node_shape, d_ioinfo, p_working, dump_level=0
):
    header, model_bytes = arithmetic.load(bie)
    names = list(header["steps"]) if dump_level == 2 else header["outputs"]
    floats, integers = ({name: [] for name in header["outputs"]} for _ in range(2))
    for index, row in enumerate(zip(*(samples[name] for name in input_nodes))):
        folder = p_working / f"res_kdp{platform}_model/in_{index:06}.txt/mode_{platform}_piano"
        folder.mkdir(parents=True)
        results = arithmetic.simulate(header, model_bytes, dict(zip(input_nodes, row)), names)
        for name, (real, codes) in results.items():
            stem = ("layer_output_" if name in floats else "layer_") + name.replace("/", "_")
            np.savetxt(folder / f"{stem}_fl.txt", real.ravel())
            np.savetxt(folder / f"{stem}_fx.txt", codes.ravel(), "%d")
            if name in floats:
                floats[name].append(real)
                integers[name].append(codes)
    return floats, integers
