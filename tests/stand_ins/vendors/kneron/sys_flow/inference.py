"""A stand-in for the private API that dumps layers. All of it is from [v0.33 scripts]."""

import numpy as np
from ktc import arithmetic
from ktc.image import FAULT

if FAULT == "the private API is gone":
    raise ImportError("this release has no such module")


def get_model_io(bie, platform):
    header, _ = arithmetic.load(bie)
    assert int(header["platform"]) == platform
    return header["inputs"], header["outputs"], {}, {}


def dump_tensor(folder, prefix, name, real, codes, bits):
    stem = folder / (prefix + name.replace("/", "_"))
    np.savetxt(f"{stem}_fl.txt", real.ravel(), "%.8f")
    codes.astype("i1" if bits == 8 else "<i2").tofile(f"{stem}_fx.bin")
    sizes = [*real.shape[1:], 1, 1, 1][:3]
    np.savetxt(f"{stem}_output_size.csv", [[*sizes, 1]], "%d", ",")
    if prefix == "layer_output_":  # seen for the model's outputs alone
        np.savetxt(f"{stem}_fx.txt", codes.ravel(), "%d")


def inference_dynasty_fx(
    bie, platform, samples, input_nodes, out_node_shape, d_ioinfo, p_working, dump_level=0
):
    header, model_bytes = arithmetic.load(bie)
    names = list(header["steps"]) if dump_level == 2 else header["outputs"]
    floats, integers = ({name: [] for name in header["outputs"]} for _ in range(2))
    for index, row in enumerate(zip(*(samples[name] for name in input_nodes))):
        folder = p_working / f"res_kdp{platform}_model/in_{index:06}.txt/mode_{platform}_piano"
        folder.mkdir(parents=True)
        feeds = dict(zip(input_nodes, row))
        for name, real in feeds.items():  # radix 7 and scale 1
            codes = np.clip(np.rint(real * 128), -128, 127)
            dump_tensor(folder, "layer_input_", name, codes / 128, codes, 8)
        for name, (real, codes) in arithmetic.simulate(header, model_bytes, feeds, names).items():
            if name in floats:
                dump_tensor(folder, "layer_output_", name, real, codes, 15 if header["wide"] else 8)
                floats[name].append(real)
                integers[name].append(codes)
            else:
                dump_tensor(folder, "layer_", name, real, codes, header["bits"])
    return floats, integers
