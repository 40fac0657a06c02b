"""A likeness of the number format, not Kneron's arithmetic: each result is rounded to a grid."""

import json
from pathlib import Path

import numpy as np

from ktc.image import FAULT


def session(model_bytes):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model_bytes, options, providers=["CPUExecutionProvider"])


def _step(values, fraction, bits):
    """[manual 4] `percentage` of the magnitudes fit. [simulator] Signed, with no zero point."""
    step = np.float32((np.quantile(np.abs(values), fraction) or 1) / 2 ** (bits - 1))
    shape = values[0].shape
    if FAULT == "scales differ by channel" and len(shape) > 1:  # [history] since v0.24
        factors = np.linspace(1, 1.5, shape[1], dtype=np.float32)
        step = step * factors.reshape(-1, *[1] * (len(shape) - 2))
    return step.tolist()


def quantize(model, samples, fraction, bits, output_bits):
    """Returns each tensor's step, and a model whose outputs are all its tensors, rounded."""
    from onnx import helper, numpy_helper

    graph = model.graph
    outputs = [output.name for output in graph.output]
    names = [name for node in graph.node for name in node.output]
    graph.output.extend(helper.make_empty_tensor_value_info(n) for n in names if n not in outputs)
    in_float = session(model.SerializeToString())
    seen = zip(*(in_float.run(names, sample) for sample in samples))
    widths = {name: output_bits if name in outputs else bits for name in names}
    steps = {name: _step(values, fraction, widths[name]) for name, values in zip(names, seen)}
    nodes = []
    for node in graph.node:
        nodes.append(type(node).FromString(node.SerializeToString()))
        for index, name in enumerate(node.output):
            half = 2 ** (widths[name] - 1)
            real, scaled, rounded, code, step, low, high = (f"{name}#{k}" for k in range(7))
            for constant, value in ((step, steps[name]), (low, -half), (high, half - 1)):
                array = np.array(value, np.float32)
                graph.initializer.append(numpy_helper.from_array(array, constant))
            nodes[-1 - 4 * index].output[index] = real
            nodes += [
                helper.make_node("Div", [real, step], [scaled]),
                helper.make_node("Round", [scaled], [rounded]),
                helper.make_node("Clip", [rounded, low, high], [code]),
                helper.make_node("Mul", [code, step], [name]),
            ]
    del graph.node[:]
    graph.node.extend(nodes)
    return steps, model.SerializeToString()


def save(path, header, model_bytes):
    Path(path).write_bytes(json.dumps(header).encode() + b"\n" + model_bytes)
    return str(path)


def load(path):
    header, _, model_bytes = Path(path).read_bytes().partition(b"\n")
    return json.loads(header), model_bytes


def simulate(header, model_bytes, feeds, names):
    """Each tensor's real values and its codes. [v0.33 scripts] Floats have eight decimals."""
    results = session(model_bytes).run(names, feeds)
    return {
        name: (
            real.astype(float).round(8).astype(np.float32),
            np.rint(real / header["steps"][name]),
        )
        for name, real in zip(names, results)
    }
