"""How toolchains report the nodes that stay on the CPU."""

from collections.abc import Mapping, Sequence

from pytest_npu.results import Finding


def by_cause(causes: Mapping[str, str]) -> dict[str, list[str]]:
    """From each node's operator, or its reason, to the nodes that share each."""
    nodes: dict[str, list[str]] = {}
    for node, cause in causes.items():
        nodes.setdefault(cause, []).append(node)
    return nodes


def cpu_fallback(nodes: Sequence[str], message: str) -> Finding:
    return Finding(
        code="cpu-fallback",
        node=next(iter(nodes), None),
        message=message,
        hint="replace the node, or cut the model before it with `model.outputs`",
    )
