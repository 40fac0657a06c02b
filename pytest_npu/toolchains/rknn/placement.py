"""Reads the table of layers in the toolkit's verbose log, its only report of placement."""

import re
from collections.abc import Collection, Iterator

from pytest_npu.errors import FindingError, format_list
from pytest_npu.policy import Placement
from pytest_npu.results import Finding

_ROW = re.compile(
    r"^D RKNN: \[[\d:.]+\] \d+ +(?P<operator>\w+) +(?P<type>[A-Z]+\d*) +(?P<unit>NPU|CPU|GPU) "
    r"[^:\n]*\w:(?P<node>.*?) *$",
    re.MULTILINE,
)
_UNKNOWN = re.compile(r"No lowering found for: (?P<node>.*?), node type = (?P<operator>\w+)")
_ADDED_BY_TOOLKIT = ("InputOperator", "OutputOperator", "Reshape", "exDataConvert")


def read_placement(log: str, nodes: Collection[str]) -> Placement:
    """Places the layers, without those that the toolkit adds to move data in and out."""
    rows = list(_ROW.finditer(log))
    if not rows:
        raise FindingError("toolchain-error", "the build printed no table of its layers")
    unknown = {line["node"]: line["operator"] for line in _UNKNOWN.finditer(log)}
    on_npu: dict[str, str] = {}
    on_cpu = dict(unknown)
    for row in rows:
        is_end = row["operator"].endswith("putOperator")
        if row["operator"] not in _ADDED_BY_TOOLKIT or (row["node"] in nodes and not is_end):
            (on_npu if row["unit"] == "NPU" else on_cpu)[row["node"]] = row["operator"]
    reasons = {
        node: f"the runtime has no {operator}, so a board needs a custom operator for it"
        if operator in unknown.values()
        else f"the NPU does not support this {operator}"
        for node, operator in on_cpu.items()
    }
    return Placement(npu=list(on_npu), cpu=reasons)


def not_widened(log: str, wanted: Collection[str]) -> Iterator[Finding]:
    narrow = {
        re.sub(r"#\d+$", "", row["node"]) for row in _ROW.finditer(log) if row["type"] == "INT8"
    }
    if nodes := [name for name in wanted if name in narrow]:
        message = f"`layers` asks for 16 bits, but these were built in 8: {format_list(nodes)}"
        yield Finding(code="option-ignored", node=nodes[0], message=message)
