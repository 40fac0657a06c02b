"""Writes dumps as the vendors' documents describe them."""

import numpy as np


def tidl_stem(data_id, shape, generation=2, prefix="tidl_trace_subgraph_0_"):
    n, c, h, w = shape
    sizes = [f"{c:05}", f"{n:05}_{c:05}", f"{n:04}_0001_00001_{c:05}"][generation]
    return f"{prefix}{data_id:04}_{sizes}_{w:05}x{h:05}"


def write_tidl(folder, layers, *, floats=True, info="subgraph_0_tidl_net.bin", **naming):
    """`layers` are (dataId, name, codes, scale, zero point), in execution order."""
    folder.mkdir(parents=True, exist_ok=True)
    for data_id, _, codes, scale, zero_point in layers:
        shape = codes.shape if codes.ndim == 4 else (1, 1, 1, codes.size)
        stem = tidl_stem(data_id, shape, **naming)
        (folder / f"{stem}.y").write_bytes(codes.tobytes())
        if floats:
            real = (codes.astype(np.float32) - zero_point) / np.float32(1 / scale)
            (folder / f"{stem}_float.bin").write_bytes(real.astype("<f4").tobytes())
    if info:
        lines = (f"{index} {layer[0]} {layer[1]} \n" for index, layer in enumerate(layers))
        (folder / f"{info}.layer_info.txt").write_text("".join(lines))
    return folder
