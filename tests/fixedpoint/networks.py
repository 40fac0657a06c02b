"""Small graphs, a chip that takes every operator, and both executors side by side."""

import os
from copy import deepcopy

import numpy as np
from onnx import defs, helper

from pytest_npu.config.schema import Quantization
from pytest_npu.config.targets import Capabilities, Catalogue, Profile
from pytest_npu.fixedpoint.emulator import Emulator
from pytest_npu.fixedpoint.quantizer import quantize
from pytest_npu.fixedpoint.reference import Reference
from pytest_npu.fixedpoint.scheme import Scheme
from pytest_npu.models.graph import Graph, TensorType
from pytest_npu.models.runtime import OrtSession
from pytest_npu.models.shape_inference import infer_and_fold

RULES = ["floor", "half_up", "half_away", "half_even", "double"]
SEEDS = range(int(os.environ.get("NPU_SEEDS", 5)))  # raise it to search further
CATALOGUE = Catalogue()
_ANY_CHIP = Capabilities(
    activation_bits=[8, 16],
    weight_bits=[8, 16, 4],
    symmetric=[False, True],
    per_channel=[True, False],
    multiplier_bits={"default": 16},
    rounding={"default": "half_up"},
    operators={schema.name: [{}] for schema in defs.get_all_schemas()},
)


def any_chip(**facts):
    return Profile(
        name="any", default_toolchain="builtin", facts=_ANY_CHIP.model_copy(update=facts)
    )


def shipped(name):
    (profile,) = CATALOGUE.match(name)
    return profile


class Network:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.graph = Graph([], {}, [], [], {"": 19})

    def input(self, *shape):
        name = "xyzw"[len(self.graph.inputs)]
        self.graph.inputs.append(name)
        self.graph.types[name] = TensorType("float32", tuple(map(int, shape)))
        return name

    def node(self, op_type, *inputs, name=None, outputs=1, **attrs):
        """The node and its first output share a name. Inputs are names, or constants."""
        name = name or f"{op_type}_{len(self.graph.nodes)}"
        names = [x if isinstance(x, str) else self._constant(name, x) for x in inputs]
        results = [name, *(f"{name}.{index}" for index in range(1, outputs))]
        self.graph.nodes.append(helper.make_node(op_type, names, results, name, **attrs))
        return name if outputs == 1 else results

    def _constant(self, name, value):
        value = np.asarray(value)
        value = value.astype(np.float32) if value.dtype.kind == "f" else value
        return self.graph.add_constant(f"{name}.constant", value)

    def normal(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def finish(self, *outputs):
        self.graph.outputs = list(outputs)
        infer_and_fold(self.graph)
        return self

    def samples(self, count=4):
        shapes = {name: self.graph.shape(name) for name in self.graph.inputs}
        return [{n: self.normal(*shape) for n, shape in shapes.items()} for _ in range(count)]

    def in_float(self, sample):
        return OrtSession(self.graph.to_model(), optimize=False).run(sample)

    def quantize(self, target, samples, **options):
        scheme = Scheme.of(target, Quantization(**options))
        return quantize(deepcopy(self.graph), scheme, samples and (lambda: samples))


def run_both(program, samples):
    """Each sample's tensors, once the emulator has matched the reference on every layer."""
    reference, tracer, plain = Reference(program), Emulator(program, trace=True), Emulator(program)
    runs = [reference.run(sample) for sample in samples]
    for sample, expected in zip(samples, runs, strict=True):
        traced = tracer.run(sample)
        assert traced.keys() == {*program.layers().values(), *program.outputs.values()}
        # Without the trace, onnxruntime is free to fuse across layers.
        for name, found in (*traced.items(), *plain.run(sample).items()):
            np.testing.assert_array_equal(found, expected[name], err_msg=name, strict=True)
    return runs


def real_outputs(program, tensors):
    return {
        name: program.encoding(t).decode(tensors[t]) if program.holds_codes(t) else tensors[t]
        for name, t in program.outputs.items()
    }


def sqnr_db(network, program, samples):
    """Of the worst output, against the float graph."""
    found = [real_outputs(program, tensors) for tensors in run_both(program, samples)]
    expected = [network.in_float(sample) for sample in samples]

    def of(name):
        a, b = (np.array([run[name] for run in runs], np.float64) for runs in (expected, found))
        return 10 * np.log10((a**2).sum() / max(((a - b) ** 2).sum(), 1e-30))

    return min(map(of, program.outputs))
