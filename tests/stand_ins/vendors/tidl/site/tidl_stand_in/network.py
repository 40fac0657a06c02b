"""Quantizes an ONNX model by rounding in float, and runs and traces the result."""

import json
from pathlib import Path

import numpy as np

UNSUPPORTED = ("Erf", "Softplus", "LRN", "NonMaxSuppression", "QLinearConv")
MERGED = ("BatchNormalization", "Relu", "Clip")


def stock_session(model):
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])


def is_quantized(model):
    return any(node.op_type == "DequantizeLinear" for node in model.graph.node)


def has_all_ranges(model):
    """Warns of each computing layer that has no QuantizeLinear after it.

    TIDL then calibrates the whole network. [IMP tidl_import_quantize.cpp]
    """
    nodes = model.graph.node
    ranged = {node.input[0] for node in nodes if node.op_type in ("QuantizeLinear", *MERGED)}
    computing = [node for node in nodes if node.op_type in ("Conv", "Gemm", "Add")]
    lacking = [node.output[0] for node in computing if node.output[0] not in ranged]
    for name in lacking:
        print(
            "[TIDL Import]  WARNING: Range not supplied for layer - "
            f"TIDL_ConvolutionLayer - {name}, running calibration",
            flush=True,
        )
    return not lacking


def _layers(graph, taken):
    """The tensors that get a trace: a merged layer has none of its own."""
    floats = {
        v.name for v in (*graph.value_info, *graph.output) if v.type.tensor_type.elem_type == 1
    }
    constants = {tensor.name for tensor in graph.initializer}
    nodes = [graph.node[index] for index in taken]
    merged = {node.input[0] for node in nodes if node.op_type in MERGED}
    merged -= {value.name for value in graph.output}
    computed = [node.output[0] for node in nodes if not constants.issuperset(node.input)]
    return [name for name in computed if name in floats and name not in merged]


def grid(tensors, bits, clipping):
    """TIDL's scale, and the lowest and highest code. A range is the mean of the frames' own."""
    tails = (0.01, 99.99) if clipping else (0, 100)
    low, high = np.mean([np.percentile(tensor, tails) for tensor in tensors], axis=0)
    top = 2**bits - 1 if low >= 0 else 2 ** (bits - 1) - 1
    return [float(top / max(-low, high, 1e-6)), 0 if low >= 0 else -top - 1, top]


def build(model, taken, frames, bits, clipping=False, wide=(), soc=None):
    from tidl_stand_in import protos

    graph = model.graph
    layers, outputs = _layers(graph, taken), [value.name for value in graph.output]
    graph.output.extend(protos.messages.ValueInfoProto(name=n) for n in layers if n not in outputs)
    grids = {}
    if bits < 32:
        session = stock_session(model.SerializeToString())
        seen = zip(*(session.run(layers, frame) for frame in frames))
        for name, tensors in zip(layers, seen):
            grids[name] = grid(tensors, 16 if name in wide else bits, clipping)
        weighted = [graph.node[i] for i in taken if graph.node[i].op_type in ("Conv", "Gemm")]
        steps = {n.input[1]: 2 ** (16 if n.output[0] in wide else bits) / 2 - 1 for n in weighted}
        for tensor in graph.initializer:
            if tensor.name in steps and tensor.data_type == 1:
                weights = np.frombuffer(tensor.raw_data, np.float32)
                step = np.float32(max(np.abs(weights).max(), 1e-9) / steps[tensor.name])
                tensor.raw_data = (np.rint(weights / step) * step).tobytes()
    nodes = []
    for old in graph.node:
        node, name = protos.messages.NodeProto(), old.output[0]
        node.CopyFrom(old)
        nodes.append(node)
        if name in grids:
            scale, low, high, raw, scaled, whole, codes = (f"{name}#{i}" for i in range(7))
            for key, value in zip((scale, low, high), grids[name]):
                graph.initializer.append(protos.scalar(key, value))
            node.output[0] = raw
            nodes += [
                protos.node("Mul", [raw, scale], scaled),
                protos.node("Round", [scaled], whole),
                protos.node("Clip", [whole, low, high], codes),
                protos.node("Div", [codes, scale], name),
            ]
    del graph.node[:]
    graph.node.extend(nodes)
    header = {"layers": layers, "outputs": outputs, "grids": grids, "soc": soc}
    return Network(header, model.SerializeToString())


class Network:
    def __init__(self, header, model):
        self.header, self.model, self._session = header, model, None
        layers = header["layers"]
        self.ids = {name: len(layers) - at for at, name in enumerate(layers)}  # not in order [LOG]

    @classmethod
    def load(cls, path):
        header, _, model = Path(path).read_bytes().partition(b"\n")
        return cls(json.loads(header), model)

    def save(self, net, io, layer_info):
        Path(net).write_bytes(json.dumps(self.header).encode() + b"\n" + self.model)
        Path(io).write_text("buffers")
        # [IMP tidl_import_core.cpp]
        rows = (f"{at} {number} {name} \n" for at, (name, number) in enumerate(self.ids.items()))
        Path(layer_info).write_text("".join(rows))

    def run(self, feeds):
        self._session = self._session or stock_session(self.model)
        names = list(dict.fromkeys(self.header["outputs"] + self.header["layers"]))
        return dict(zip(names, self._session.run(names, feeds)))

    def trace(self, tensors, prefix, release, floats=True):
        for name, number in self.ids.items():
            grid = self.header["grids"].get(name)
            write_trace(prefix, number, tensors[name], grid, release, floats)


def write_trace(prefix, number, values, grid, release, floats):
    """[SDK ti_dl/algo/src/tidl_commonUtils.c]; for older names, [TOOLS docs/tidl_osr_debug.md].

    Pooled and dense layers have their features on the width. [LOG]
    """
    flat = values.ndim != 4 or values.shape[2:] == (1, 1)
    channels, height, width = (1, 1, values.size) if flat else values.shape[1:]
    outer = "_0001_0001_00001" if release >= (11,) else "_00001" if release >= (8, 6) else ""
    stem = f"{prefix}{number:04}{outer}_{channels:05}_{width:05}x{height:05}"
    if floats:
        values.tofile(f"{stem}_float.bin")
    if grid:
        scale, low, high = grid
        kind = f"{'i' if low else 'u'}{1 if high < 256 else 2}"
        np.rint(values * scale).astype(kind).tofile(f"{stem}.y")
