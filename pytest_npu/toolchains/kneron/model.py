"""Prepares a model for ktc: float, channels first, in one file, and in an opset that it reads."""

from pytest_npu.errors import InputError
from pytest_npu.models.graph import Graph
from pytest_npu.models.layout import QUANTIZERS, Axes, producer, rename, strip_layout_transposes
from pytest_npu.models.older_opsets import lower_opset
from pytest_npu.models.trained import strip_quantizers

# After these, a quantizer may have dropped a Relu, because a range that starts at 0 clips too.
_LINEAR = ("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "Add", "Sub", "Mul")


def prepare(graph: Graph, newest_opset: int) -> dict[str, Axes]:
    """Changes the graph in place. Returns how the host must transpose inputs and outputs."""
    strip_quantizers(graph)
    _drop_source_ranges(graph)
    if left := next((n for n in graph.nodes if n.op_type in QUANTIZERS), None):
        raise InputError(
            f"Kneron takes float graphs, and node '{left.name}' ({left.op_type}) cannot be float",
            key=("model",),
        )
    axes = strip_layout_transposes(graph)
    lower_opset(graph, newest_opset)
    return axes


def _drop_source_ranges(graph: Graph) -> None:
    """Removes the Clips that stand for the source's ranges, except those that act as a Relu.

    The NPU's Clip must start at 0, and Kneron's quantizer calibrates its own ranges.
    """
    clips = [
        (n, graph.source_encodings[n.output[0]])
        for n in graph.nodes
        if n.output[0] in graph.source_encodings
    ]
    for clip, encoding in clips:
        source, result = clip.input[0], clip.output[0]
        before = producer(graph, source)
        if encoding.real_range[0] == 0 and before and before.op_type in _LINEAR:
            continue
        if before and source not in graph.outputs:
            graph.nodes.remove(clip)
            rename(graph, source, result)
        elif result not in graph.outputs:
            graph.nodes.remove(clip)
            rename(graph, result, source)
    graph.prune()
