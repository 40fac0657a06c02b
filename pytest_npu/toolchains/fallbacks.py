"""How the vendors' toolchains report the nodes that stay on the CPU."""

from collections.abc import Mapping, Sequence

from pytest_npu.results import Finding


def by_operator(operators: Mapping[str, str]) -> dict[str, list[str]]:
    """From each node's operator to each operator's nodes."""
    nodes: dict[str, list[str]] = {}
    for node, operator in operators.items():
        nodes.setdefault(operator, []).append(node)
    return nodes


def cpu_fallback(nodes: Sequence[str], message: str) -> Finding:
    return Finding(
        code="cpu-fallback",
        node=next(iter(nodes), None),
        message=message,
        hint="replace the node, or cut the model before it with `model.outputs`",
    )
