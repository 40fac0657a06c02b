"""Which nodes a target runs, and whether they fit its memory."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from math import prod

from onnx import NodeProto

from pytest_npu.fixedpoint.traits import Traits, traits_of
from pytest_npu.models.geometry import is_global_pool
from pytest_npu.models.graph import Graph
from pytest_npu.results import Finding
from pytest_npu.targets import Profile
from pytest_npu.targets.profile import Between, Condition, Form, Scalar
from pytest_npu.tensors import shape_text


def why_refused(graph: Graph, node: NodeProto, target: Profile) -> str | None:
    """Why the target cannot run a node whose shapes are known; None if it can."""
    if node.name in graph.plumbing:
        return None
    # Vendors' importers take a pool over the whole plane for the global operator.
    names = [node.op_type, *[f"Global{node.op_type}"] * is_global_pool(graph, node)]
    forms = [form for name in names for form in target.facts.operators.get(name) or []]
    if not forms:
        return f"{target.name} has no {node.op_type}"
    traits = traits_of(graph, node)
    nearest = min((_unmet(form, traits) for form in reversed(forms)), key=len)
    return f"{target.name} takes no {node.op_type} with {', '.join(nearest)}" if nearest else None


def _unmet(form: Form, traits: Traits) -> list[str]:
    return [
        f"{trait} {traits.get(trait, 'unknown')}"
        for trait, condition in form.items()
        if trait not in traits or not _meets(traits[trait], condition)
    ]


def _meets(value: Scalar, condition: Condition) -> bool:
    if isinstance(condition, list):
        return any(_meets(value, choice) for choice in condition)
    if isinstance(condition, Between):
        return (
            not isinstance(value, str)
            and (condition.min is None or value >= condition.min)
            and (condition.max is None or value <= condition.max)
        )
    return fnmatchcase(str(value), condition) if isinstance(condition, str) else value == condition


def memory_findings(
    graph: Graph, target: Profile, binary_bytes: int, layers: int
) -> Iterator[Finding]:
    facts = target.facts

    def basis(fact: str) -> str:
        return "an inferred limit" if fact in target.inferred else "a documented limit"

    if facts.model_mb and binary_bytes > facts.model_mb * 1e6:
        yield Finding(
            code="memory-fit",
            message=f"the model takes {binary_bytes / 1e6:.1f} MB, and {target.name} loads "
            f"{facts.model_mb:g} MB ({basis('model_mb')})",
            hint="use narrower weights or a smaller model",
        )
    if facts.max_layers and layers > facts.max_layers:
        yield Finding(
            code="memory-fit",
            message=f"the model has {layers} layers, and {target.name} takes {facts.max_layers} "
            f"({basis('max_layers')})",
            hint="cut the model with `model.outputs`",
        )
    for node in graph.nodes if facts.global_pool_bytes else ():
        if not node.op_type.endswith("AveragePool") or node.output[0] not in graph.types:
            continue
        if node.op_type != "GlobalAveragePool" and not is_global_pool(graph, node):
            continue
        shape = graph.shape(node.input[0])
        # Sixteen channels at a time, input and result, at the widest that the chip may pick.
        needed = (prod(shape[2:]) + 1) * 16 * max(facts.activation_bits) // 8
        if needed > (facts.global_pool_bytes or 0):
            yield Finding(
                code="memory-fit",
                node=node.name,
                message=f"{node.op_type} over {shape_text(shape)} may need {needed} bytes on "
                f"chip, and {target.name} has {facts.global_pool_bytes} "
                f"({basis('global_pool_bytes')})",
                hint="keep the node at 8 bits in the vendor's toolchain, or pool in two steps",
            )
