"""The model as ktc wants it: float, channels first, in one file, of an opset that it reads."""

from pytest_npu.errors import InputError
from pytest_npu.models.graph import Graph
from pytest_npu.models.layout import QUANTIZERS, Axes, producer, rename, strip_layout_transposes
from pytest_npu.models.older_opsets import lower_opset
from pytest_npu.models.trained import strip_quantizers

# After these, a quantizer may have dropped a Relu whose work the trained range does.
_LINEAR = ("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "Add", "Sub", "Mul")


def prepare(graph: Graph, newest_opset: int) -> dict[str, Axes]:
    """Returns the transpositions that are now the host's, for inputs and for outputs."""
    strip_quantizers(graph)
    _drop_trained_ranges(graph)
    if left := next((n for n in graph.nodes if n.op_type in QUANTIZERS), None):
        raise InputError(
            f"Kneron takes float graphs, and node '{left.name}' ({left.op_type}) has no float form",
            key=("model",),
        )
    axes = strip_layout_transposes(graph)
    lower_opset(graph, newest_opset)
    return axes


def _drop_trained_ranges(graph: Graph) -> None:
    """The NPU's Clip starts at 0, and the quantizer finds its own ranges."""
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
