"""The ONNX file that TIDL is given, and the options that depend on it."""

import re
from collections.abc import Mapping

import numpy as np

from pytest_npu.errors import FindingError, InputError, suggest
from pytest_npu.models.graph import Graph
from pytest_npu.models.parameters import coded_tensors, encoding_of
from pytest_npu.policy import layer_bits
from pytest_npu.tensors import Tensors
from pytest_npu.toolchains.contract import Job
from pytest_npu.toolchains.tidl.flows import Flow, Options
from pytest_npu.toolchains.tidl.options import option_error
from pytest_npu.toolchains.tidl.tools import release_of

FIRST_WITH_QDQ = (9, 1)
_ELEMENT_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32")
_MERGED = ("BatchNormalization", "Relu", "Clip")


def check_prequantized(job: Job, graph: Graph) -> None:
    """Releases that cannot take such a model abort on it, so they are never started."""
    release = release_of(job.fingerprint)
    encodings = (encoding_of(graph, operand) for operand in coded_tensors(graph).values())
    if release and release < FIRST_WITH_QDQ:
        problem = (
            f"TIDL {job.fingerprint['version']} does not take pre-quantized ONNX, which is what "
            "it would be given; 9.1 is the first release that does"
        )
    elif any(encoding and encoding.bits > 8 for encoding in encodings):
        problem = "TIDL takes pre-quantized models of 8 bits only, and this one has wider tensors"
    else:
        return
    raise FindingError(
        "prequantized-unsupported",
        problem,
        "use the float model, or `quantization: {prequantized: requantize}` with calibration data",
    )


def check_names(flow: Flow, given: Options, graph: Graph) -> None:
    """TIDL passes over a name that the model does not have."""
    tensors = [*graph.inputs, *(name for node in graph.nodes for name in node.output)]
    nodes = [name for node in graph.nodes for name in (node.name, node.output[0])]
    for key in flow.name_lists:
        kind, valid = ("node", nodes) if key.endswith("layer_name") else ("tensor", tensors)
        for name in filter(None, map(str.strip, given.get(key, "").split(","))):
            if name not in valid and not set(name.split()) <= set(valid):
                made = [node.output[0] for node in graph.nodes if node.name == name]
                advice = f"that node's result is '{made[0]}'" if made else suggest(name, valid)
                raise option_error(key, f"{key}: the model has no {kind} '{name}'; {advice}")


def wide_tensors(graph: Graph, layers: Mapping[str, int]) -> str:
    """TIDL knows merged layers by the last one's output, so those that follow are named too."""
    consumers, names = graph.consumers(), []
    for node in graph.nodes:
        if layer_bits(layers, [node.name]) == 16:
            names.append(node.output[0])
            while len(users := consumers[names[-1]]) == 1 and users[0].op_type in _MERGED:
                names.append(users[0].output[0])
    if odd := next((name for name in names if re.search(r'[\s,#"]', name)), None):
        raise InputError(
            f"TIDL's lists of names cannot hold the tensor '{odd}'; rename it",
            key=("quantization", "layers"),
        )
    return ",".join(dict.fromkeys(names))


def input_keys(graph: Graph) -> Options:
    """Tells the importer that its frames are raw tensors, ready for the model."""
    types = [graph.types[name] for name in graph.inputs]
    for name, known in zip(graph.inputs, types, strict=True):
        if known.dtype not in _ELEMENT_TYPES:
            raise option_error("flow", f"the importer cannot take the {known.dtype} input '{name}'")
    codes = [_ELEMENT_TYPES.index(known.dtype) for known in types]
    keys: Options = {"modelType": 2, "inFileFormat": 1, "postProcType": 0}
    keys |= {"inElementType": codes, "rawDataInElementType": codes, "inDataNorm": [0] * len(codes)}
    if all(len(known.shape) == 4 for known in types):
        for axis, key in enumerate(("inNumChannels", "inHeight", "inWidth"), 1):
            keys[key] = [known.shape[axis] for known in types]
    return keys


def any_sample(graph: Graph) -> Tensors:
    """TIDL writes its files only after a frame, even where it takes no ranges from it."""
    random = np.random.default_rng(0)
    types = {name: graph.types[name] for name in graph.inputs}
    return {name: np.asarray(random.random(t.shape), t.dtype) for name, t in types.items()}
