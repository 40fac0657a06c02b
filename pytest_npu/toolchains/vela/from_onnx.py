"""Converts an ONNX model to TFLite with onnx2tf, and gives the result the source's names.

onnx2tf renames tensors, and moves the channels of some to the last axis with no record of it.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from onnx import helper

from pytest_npu.errors import FindingError, InputError
from pytest_npu.models.folding import fold
from pytest_npu.models.graph import Graph, TensorType
from pytest_npu.models.layout import rename
from pytest_npu.models.parameters import DERIVED
from pytest_npu.models.runtime import OrtSession
from pytest_npu.models.tflite.flatbuffer import TfliteFile
from pytest_npu.models.tflite.importer import TO_NHWC
from pytest_npu.models.tflite.operators import check_supported
from pytest_npu.models.tflite.rewriting import every_tensor, renamed, standalone, with_output_shapes
from pytest_npu.tensors import Array, InputSpec, Shape, Tensors
from pytest_npu.toolchains.contract import Job
from pytest_npu.toolchains.vela import ONNX2TF_INSTALL_LINE
from pytest_npu.toolchains.vendor import VendorToolchain

CHANNELS_LAST = f"{DERIVED}nhwc"
"""Ends the name of a tensor that holds a tensor of the source with its channels last."""
_ADDED = f"{DERIVED}onnx2tf"
_COMPARED_VALUES = 2048
_TOLERANCE = 1e-3  # of a tensor's spread; float rounding stays far below it


def to_tflite(toolchain: VendorToolchain, job: Job) -> bytes:
    """The float TFLite model. Its inputs and outputs have the source's names and shapes."""
    graph = _float_graph(job)
    plain, names = _with_plain_ends(graph)
    given = job.folder / "model.onnx"
    given.write_bytes(plain.to_model().SerializeToString())
    files = {"model.onnx": given}
    with toolchain.call(job, "convert", {"inputs": plain.inputs}, files=files) as done:
        written = done.keep("out/model_float32.tflite", job.folder / "onnx2tf.tflite")
    file = _read(written, plain.outputs)
    shapes = [graph.shape(name) for name in graph.outputs]
    file = TfliteFile(with_output_shapes(file, shapes), None)
    ends = {index: names[file.names[index]] for index in file.inputs}
    ends |= dict(zip(file.outputs, graph.outputs, strict=True))
    inputs = [InputSpec(ends[i], file.shape(i), file.dtype(i).name) for i in file.inputs]
    file = TfliteFile(renamed(file, _source_names(graph, file, ends)), None)
    given.unlink()
    written.unlink()
    return standalone(file, inputs)


def _float_graph(job: Job) -> Graph:
    if "onnx2tf" not in job.fingerprint:
        message = f"{job.request.toolchain} needs onnx2tf for an ONNX model. {ONNX2TF_INSTALL_LINE}"
        raise InputError(message, key=("model",))
    if job.source_is_quantized():
        raise FindingError(
            "prequantized-unsupported",
            f"{job.request.toolchain} cannot keep the scales of a quantized ONNX model",
            "use the float ONNX model, or a quantized .tflite file",
        )
    graph = job.source().graph()
    fold(graph)
    for name in graph.outputs:
        if name not in graph.types:
            raise InputError(
                f"the shape of output '{name}' depends on the data, and TFLite Micro needs fixed "
                "shapes; cut before that with `model.outputs`",
                key=("model",),
            )
    return graph


def _with_plain_ends(graph: Graph) -> tuple[Graph, dict[str, str]]:
    """A copy whose inputs and outputs onnx2tf cannot change, and the source's name of each input.

    The inputs have names that it keeps. The outputs are flat, so they have only one layout.
    """
    plain = Graph.from_model(graph.to_model())
    names = {f"pytest_npu_input_{k}": name for k, name in enumerate(graph.inputs)}
    plain.inputs, plain.outputs = list(names), []
    for k, name in enumerate(graph.outputs):
        flat, known = f"pytest_npu_output_{k}", graph.types[name]
        size = math.prod(known.shape)
        operands = [name, plain.add_constant(f"{flat}_shape", np.array([size], np.int64))]
        plain.nodes.append(helper.make_node("Reshape", operands, [flat], flat))
        plain.types[flat] = TensorType(known.dtype, (size,))
        plain.outputs.append(flat)
    for alias, name in names.items():
        rename(plain, name, alias)
        plain.types[alias] = plain.types.pop(name)
    return plain, names


def _read(path: Path, outputs: list[str]) -> TfliteFile:
    try:
        file = TfliteFile(path.read_bytes(), outputs)
        check_supported(file)
    except InputError as error:
        # Its advice would name tensors that the source does not have.
        problem = str(error).partition("; cut before")[0]
        raise FindingError(
            "toolchain-error",
            f"the model that onnx2tf wrote {problem}",
            "replace that operator, or cut the model before it with `model.outputs`",
        ) from None
    return file


def _source_names(graph: Graph, file: TfliteFile, ends: Mapping[int, str]) -> dict[int, str]:
    """Names each tensor after the source's tensor that has the same values for a random input."""
    random = np.random.default_rng(0)
    sample = {
        name: random.random(graph.shape(name)).astype(graph.types[name].dtype)
        for name in graph.inputs
    }
    candidates: dict[Shape, dict[str, Array]] = {}
    for name, values in _in_both_layouts(graph, sample):
        if name not in ends.values():
            candidates.setdefault(values.shape, {})[name] = _some_of(values)
    names = dict(ends)
    tensors = every_tensor(file, [sample[ends[index]] for index in file.inputs])
    for index, values in tensors:
        if index not in ends:
            same_shape = candidates.get(values.shape, {})
            equal = _equal_to(_some_of(values), same_shape) if same_shape else None
            names[index] = equal or file.names[index] + _ADDED
            same_shape.pop(names[index], None)
    return names


def _in_both_layouts(graph: Graph, sample: Tensors) -> Iterator[tuple[str, Array]]:
    """The source's float tensors, the last first. So a fused layer is named after its end."""
    made = [name for node in graph.nodes for name in node.output if name in graph.types]
    floats = [name for name in made if graph.types[name].dtype == "float32"]
    if not floats:
        return
    tensors = OrtSession(replace(graph, outputs=floats).to_model(), optimize=False).run(sample)
    for name, values in reversed((sample | tensors).items()):
        if values.ndim == len(TO_NHWC):
            yield name + CHANNELS_LAST, values.transpose(TO_NHWC)
        yield name, values


def _some_of(values: Array) -> Array:
    count = min(values.size, _COMPARED_VALUES)
    places = np.random.default_rng(0).choice(values.size, count, replace=False)
    return np.nan_to_num(values.flat[places]).astype(np.float64)


def _equal_to(values: Array, candidates: Mapping[str, Array]) -> str | None:
    """The nearest candidate, if only rounding separates them. A constant proves nothing."""
    if not values.size:
        return None
    errors = {name: np.abs(values - other).max() for name, other in candidates.items()}
    nearest = min(errors, key=errors.__getitem__)
    return nearest if errors[nearest] < _TOLERANCE * np.ptp(values) else None
