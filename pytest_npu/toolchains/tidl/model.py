"""The model file that TIDL is given, and the options that depend on it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import astuple
from typing import Any, ClassVar

import numpy as np
from ai_edge_litert.schema_py_generated import BuiltinOperator

from pytest_npu.errors import FindingError, InputError, suggest
from pytest_npu.models.graph import Graph
from pytest_npu.models.older_opsets import lower_opset
from pytest_npu.models.parameters import coded_tensors, encoding_of
from pytest_npu.models.tflite.flatbuffer import outputs_of
from pytest_npu.models.tflite.rewriting import standalone
from pytest_npu.models.tflite.source import TfliteSource
from pytest_npu.policy import layer_bits
from pytest_npu.tensors import Tensors
from pytest_npu.toolchains.tidl.flows import DELEGATES, IMPORTER, Flow, Options
from pytest_npu.toolchains.tidl.options import option_error
from pytest_npu.toolchains.tidl.tools import newest_onnx_format, release_of

_FIRST_WITH_QDQ = (9, 1)
_ELEMENT_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32")
_FUSED = ("BatchNormalization", "Relu", "Clip")


class ModelFile(ABC):
    name: ClassVar[str]
    data: bytes
    graph: Graph
    nodes: dict[str, list[str]]
    """The names of each node's outputs, in the file's order."""

    @abstractmethod
    def wide_results(self, layers: Mapping[str, int]) -> list[str]:
        """Returns the outputs of the layers to which `layers` gives 16 bits."""

    def wide_list(self, layers: Mapping[str, int]) -> str:
        names = self.wide_results(layers)
        if unlistable := next((name for name in names if re.search(r'[\s,#"]', name)), None):
            raise InputError(
                f"TIDL's lists of names cannot hold the tensor '{unlistable}'; rename it",
                key=("quantization", "layers"),
            )
        return ",".join(dict.fromkeys(names))

    def check_options(self, flow: Flow, given: Options) -> None:
        """Refuses names that the model does not have, which TIDL would ignore."""
        tensors = [*self.graph.inputs, *(name for made in self.nodes.values() for name in made)]
        nodes = [name for node, made in self.nodes.items() for name in (node, made[0])]
        for key in flow.name_lists:
            kind, valid = ("node", nodes) if key.endswith("layer_name") else ("tensor", tensors)
            for name in _listed(given, key):
                if name in valid or set(name.split()) <= set(valid):
                    continue
                made = self.nodes.get(name)
                advice = f"that node's result is '{made[0]}'" if made else suggest(name, valid)
                raise option_error(key, f"{key}: the model has no {kind} '{name}'; {advice}")

    def arguments(self) -> dict[str, Any]:
        """Returns what the driver must know about the file."""
        graph, types = self.graph, self.graph.types
        return {
            "model": self.name,
            "inputs": {name: types[name].dtype for name in graph.inputs},
            "outputs": {
                name: types[name].shape if name in types else None for name in graph.outputs
            },
            "encodings": {},
        }

    def random_sample(self) -> Tensors:
        """Returns noise. TIDL writes its files only after a frame, even if it needs no ranges."""
        random = np.random.default_rng(0)
        types = {name: self.graph.types[name] for name in self.graph.inputs}
        return {name: np.asarray(random.random(t.shape), t.dtype) for name, t in types.items()}


class OnnxFile(ModelFile):
    name = "model.onnx"

    def __init__(self, graph: Graph, flow: Flow, fingerprint: Mapping[str, str]) -> None:
        opset, ir_version = newest_onnx_format(fingerprint, for_importer=flow is IMPORTER)
        lower_opset(graph, opset)
        model = graph.to_model()
        model.ir_version = min(model.ir_version, ir_version)
        self.graph, self.data = graph, model.SerializeToString()
        self.nodes = {node.name: list(node.output) for node in graph.nodes}

    def wide_results(self, layers: Mapping[str, int]) -> list[str]:
        # TIDL names a fused layer after its last node's output, so those are listed too.
        consumers, names = self.graph.consumers(), []
        for node in self.graph.nodes:
            if layer_bits(layers, [node.name, *self.graph.folded.get(node.name, [])]) == 16:
                names.append(node.output[0])
                while len(users := consumers[names[-1]]) == 1 and users[0].op_type in _FUSED:
                    names.append(users[0].output[0])
        return names


class TfliteModel(ModelFile):
    """The user's own operators, cut and with fixed shapes. A node has its output's name."""

    name = "model.tflite"

    def __init__(self, source: TfliteSource, graph: Graph) -> None:
        self._file = file = source.file
        self.graph, self.data = graph, standalone(file, source.inputs)
        results = ([file.names[index] for index in outputs_of(op)] for op in file.operators)
        self.nodes = {names[0]: names for names in results}

    def wide_results(self, layers: Mapping[str, int]) -> list[str]:
        return [node for node, made in self.nodes.items() if layer_bits(layers, made) == 16]

    def check_options(self, flow: Flow, given: Options) -> None:
        super().check_options(flow, given)
        for key in ("deny_list", "deny_list:layer_type"):
            if word := next((word for word in _listed(given, key) if not word.isdigit()), None):
                operators = sorted(set(map(self._file.operator_name, self._file.operators)))
                numbers = ", ".join(f"{getattr(BuiltinOperator, n)} for {n}" for n in operators)
                raise option_error(
                    key,
                    f"{key}: TI's TFLite delegate would ignore '{word}', since it takes the "
                    f"numbers of operators. This model has {numbers}",
                )

    def arguments(self) -> dict[str, Any]:
        file = self._file
        ends = {file.names[i]: file.encoding(i) for i in (*file.inputs, *file.outputs)}
        encodings = {name: astuple(encoding) for name, encoding in ends.items() if encoding}
        return super().arguments() | {"encodings": encodings}


def _listed(given: Options, key: str) -> list[str]:
    return [name.strip() for name in given.get(key, "").split(",") if name.strip()]


def check_prequantized(graph: Graph, flow: Flow, fingerprint: Mapping[str, str]) -> None:
    """Refuses a quantized model on which TIDL would abort, before TIDL is started."""
    release = release_of(fingerprint)
    encodings = (encoding_of(graph, operand) for operand in coded_tensors(graph).values())
    if flow is not DELEGATES and release and release < _FIRST_WITH_QDQ:
        problem = (
            f"TIDL {fingerprint['version']} does not take pre-quantized ONNX models; "
            "9.1 is the first release that does"
        )
    elif any(encoding and encoding.bits > 8 for encoding in encodings):
        problem = "TIDL takes pre-quantized models of 8 bits only, and this one has 16-bit tensors"
    else:
        return
    raise FindingError(
        "prequantized-unsupported",
        problem,
        "use the float model, or `quantization: {prequantized: requantize}` with calibration data",
    )


def importer_keys(graph: Graph, options: Options) -> Options:
    """Tells the importer the types of the model's ends, and that its frames are raw tensors."""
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
    if options["addDataConvertToNet"] == 3:
        # By default the conversion layer of an output has no type, and cannot run.
        keys["outElementType"] = [_ELEMENT_TYPES.index("float32")] * len(graph.outputs)
        keys["outTensorScale"] = [1.0] * len(graph.outputs)
    return keys
