"""Groups nodes into layers: what a chip computes without rounding in between."""

from collections.abc import Collection
from dataclasses import dataclass
from math import inf

from onnx import NodeProto

from pytest_npu.fixedpoint.quantizer.numbers import Range
from pytest_npu.models.folding import affine_form
from pytest_npu.models.geometry import clip_bounds
from pytest_npu.models.graph import Graph, attribute, reads
from pytest_npu.models.op_classes import RESHAPES, SELECTIONS, TRANSPOSES

_NONLINEAR = {
    "Abs", "Ceil", "Celu", "Cos", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish",
    "Log", "Max", "Min", "Mish", "Neg", "Pow", "Reciprocal", "Selu", "Sigmoid", "Sign", "Sin",
    "Softplus", "Softsign", "Sqrt", "Tanh",
}  # fmt: skip
_POINTWISE = _NONLINEAR | {"Add", "Sub", "Mul", "Div", "Relu", "Clip", "LeakyRelu"}
_KINDS = {
    **dict.fromkeys(RESHAPES, "reshape"),
    **dict.fromkeys(TRANSPOSES, "transpose"),
    **dict.fromkeys(SELECTIONS, "take"),
    **dict.fromkeys(("GlobalAveragePool", "ReduceMean", "ReduceSum"), "reduce_sum"),
    **dict.fromkeys(("GlobalMaxPool", "ReduceMax", "ReduceMin"), "extreme"),
    **dict.fromkeys(("Conv", "ConvTranspose"), "conv"),
    **dict.fromkeys(("LeakyRelu", "PRelu"), "prelu"),
    **dict.fromkeys(("Relu", "Clip"), "clamp"),
    "AveragePool": "average_pool",
    "MaxPool": "max_pool",
    "Gemm": "dense",
    "Pad": "pad",
    "Softmax": "softmax",
}
# These copy their input's codes, so their outputs need no range of their own.
KEEPS_ENCODING = {"reshape", "transpose", "take", "extreme", "max_pool", "clamp"}
WEIGHTED = {"conv", "dense"}


@dataclass
class Layer:
    kind: str  # "float" if it stays in float
    nodes: list[NodeProto]
    clamp: Range = (-inf, inf)
    why_float: str = ""

    @property
    def node(self) -> NodeProto:
        return self.nodes[0]

    @property
    def output(self) -> str:
        return str(self.nodes[-1].output[0])

    def inputs(self, graph: Graph) -> list[str]:
        return list(dict.fromkeys(graph.variables(self.node)))

    def source_names(self, graph: Graph) -> list[str]:
        """The names of the source model's nodes that this layer computes."""
        own = [node.name for node in self.nodes if node.name not in graph.inserted]
        return [name for first in own for name in (first, *graph.folded.get(first, []))]


def integer_kind(graph: Graph, node: NodeProto) -> str | None:
    """The kind of integer layer that computes a float node. None if there is none for it alone."""
    op, variables = node.op_type, graph.variables(node)
    if op in ("Add", "Sub", "Sum", "Mul", "Div", "BatchNormalization"):
        if affine_form(graph, node) is not None:
            return "affine"
        if op == "Div":
            return "table" if _is_pointwise(graph, node, variables[:1]) else None
        return {"Mul": "mul", "BatchNormalization": None}.get(op, "add")
    if op == "Concat":
        return "concat"
    if op == "MatMul":
        weights = graph.constant(node, 1)
        return "dense" if weights is not None and weights.ndim == 2 else "matmul"
    if op in _NONLINEAR:
        return "table" if _is_pointwise(graph, node, variables[:1]) else None
    if variables != [node.input[0]]:
        return None
    if op == "Resize":
        return _resize_kind(node)
    if op == "Gemm" and (bias := graph.constant(node, 2)) is not None:
        return "dense" if bias.ndim < 2 or len(bias) == 1 else None
    return _KINDS.get(op)


def _resize_kind(node: NodeProto) -> str | None:
    cropped = attribute(node, "coordinate_transformation_mode") == "tf_crop_and_resize"
    if cropped or attribute(node, "antialias", 0):
        return None
    return {"nearest": "take", "linear": "interpolate"}.get(attribute(node, "mode", "nearest"))


def _is_pointwise(graph: Graph, node: NodeProto, allowed: Collection[str]) -> bool:
    """Is each element of its result a function of the same element of the allowed tensors?"""
    variables = graph.variables(node)
    return (
        node.op_type in _POINTWISE
        and all(name in allowed for name in variables)
        and all(graph.constants[n].size == 1 for n in reads(node) if n not in variables)
        and graph.shape(node.output[0]) == graph.shape(variables[0])
    )


def group_layers(graph: Graph, refused: dict[str, str], pinned: Collection[str]) -> list[Layer]:
    """Fuse nodes into layers. `refused` nodes stay in float; `pinned` tensors are not fused."""
    consumers = graph.consumers()
    position = {node.name: index for index, node in enumerate(graph.nodes)}
    visible = {*graph.outputs, *pinned}
    taken = set(refused)

    def pointwise_chain(first: NodeProto) -> list[NodeProto]:
        """The longest chain of pointwise nodes that one lookup table can replace, as for SiLU."""
        inside, run, best = set(graph.variables(first)[:1]), [], []
        pending = [first]
        while pending:
            node = pending.pop(0)
            if node.name in taken or node.output[0] in inside:
                continue
            if not _is_pointwise(graph, node, inside):
                continue
            run.append(node)
            inside.add(node.output[0])
            pending = sorted(pending + consumers[node.output[0]], key=lambda n: position[n.name])
            names = {member.name for member in run}
            enclosed = all(
                member.output[0] not in visible
                and all(user.name in names for user in consumers[member.output[0]])
                for member in run[:-1]
            )
            nonlinear = any(integer_kind(graph, n) in ("table", None) for n in run) or any(
                len(graph.variables(n)) > 1 for n in run[1:]
            )
            if enclosed and nonlinear:
                best = list(run)
        return best

    layers = []
    for node in graph.nodes:
        if node.name in refused:
            layers.append(Layer("float", [node], why_float=refused[node.name]))
        elif node.name not in taken:
            run = pointwise_chain(node)
            kind = "table" if run else integer_kind(graph, node)
            if kind is None:
                reason = f"builtin has no integer kernel for this {node.op_type}"
                layers.append(Layer("float", [node], why_float=reason))
                continue
            layer = Layer(kind, run or [node])
            if kind == "clamp":
                layer.clamp = clip_bounds(graph, node)
            while kind == "clamp" or kind not in KEEPS_ENCODING:
                users = consumers[layer.output]
                if layer.output in visible or len(users) != 1 or users[0].name in taken:
                    break
                if integer_kind(graph, users[0]) != "clamp":
                    break
                low, high = clip_bounds(graph, users[0])
                first, last = (min(max(bound, low), high) for bound in layer.clamp)
                layer.clamp = first, last
                layer.nodes.append(users[0])
            taken.update(member.name for member in layer.nodes)
            layers.append(layer)
    return layers
