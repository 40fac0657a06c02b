"""Looks for few nodes that fail. Whatever it returns has been seen to fail."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache

from pytest_npu.tools.repro.outline import Outline

Nodes = frozenset[int]
_FEW = 12  # so few are each left out in turn


def smallest_failing(
    outline: Outline, suspects: Nodes, fails: Callable[[Nodes], bool]
) -> Nodes | None:
    """Grows from the suspects, or starts from the whole, and then shrinks. A suspect stays in."""

    @cache
    def holds(nodes: Nodes) -> bool:
        return bool(nodes & suspects if suspects else nodes) and fails(nodes)

    if (found := next(filter(holds, _growing(outline, suspects)), None)) is None:
        return None
    kept = _shortest_start(sorted(found), holds)
    kept = _shortest_start(kept[::-1], holds)
    for node in list(kept) if len(kept) <= _FEW else ():
        rest = frozenset(kept) - {node}
        is_inner = node in outline.with_readers(rest) & outline.with_producers(rest)
        if not is_inner and holds(rest):  # a hole would leave pieces that have nothing in common
            kept.remove(node)
    return frozenset(kept)


def _growing(outline: Outline, nodes: Nodes) -> Iterator[Nodes]:
    """Readers come first, since a layer's error often does its harm in the next."""
    reach = 1
    while nodes:
        yield (before := nodes)
        for _ in range(reach):
            nodes = outline.with_readers(nodes)
        yield nodes
        for _ in range(reach):
            nodes = outline.with_producers(nodes)
        if nodes == before:
            break
        reach *= 2
    yield frozenset(outline.nodes)


def _shortest_start(nodes: list[int], holds: Callable[[Nodes], bool]) -> list[int]:
    """All of them together are known to fail."""
    return nodes[: bisect_left(range(len(nodes)), True, key=lambda n: holds(frozenset(nodes[:n])))]
