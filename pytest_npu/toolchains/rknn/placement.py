"""Which layers run where. The toolkit says so only in its verbose log."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pytest_npu.errors import FindingError, format_list
from pytest_npu.results import Finding, Metrics
from pytest_npu.results.fallbacks import by_cause, cpu_fallback

_ROW = re.compile(
    r"^D RKNN: \[[\d:.]+\] \d+ +(?P<operator>\w+) +(?P<type>[A-Z]+\d*) +(?P<unit>NPU|CPU|GPU) "
    r"[^:\n]*\w:(?P<node>.*?) *$",
    re.MULTILINE,
)
_UNKNOWN = re.compile(r"No lowering found for: (?P<node>.*?), node type = (?P<operator>\w+)")
_ADDED_BY_TOOLKIT = ("InputOperator", "OutputOperator", "Reshape", "exDataConvert")


@dataclass(frozen=True)
class Placement:
    """Each maps a layer's name to its operator."""

    on_npu: dict[str, str]
    on_cpu: dict[str, str]
    unknown: dict[str, str]
    in_8_bits: set[str]

    @classmethod
    def read(cls, log: str, nodes: Collection[str]) -> "Placement":
        """What the toolkit adds to carry data in and out is not counted, on either side."""
        rows = list(_ROW.finditer(log))
        if not rows:
            raise FindingError("toolchain-error", "the build printed no table of its layers")
        unknown = {found["node"]: found["operator"] for found in _UNKNOWN.finditer(log)}
        on_npu: dict[str, str] = {}
        on_cpu = dict(unknown)
        for row in rows:
            is_end = row["operator"].endswith("putOperator")
            if row["operator"] not in _ADDED_BY_TOOLKIT or (row["node"] in nodes and not is_end):
                (on_npu if row["unit"] == "NPU" else on_cpu)[row["node"]] = row["operator"]
        narrow = {re.sub(r"#\d+$", "", row["node"]) for row in rows if row["type"] == "INT8"}
        return cls(on_npu, on_cpu, unknown, narrow)

    def metrics(self) -> Metrics:
        return {"npu_nodes": len(self.on_npu), "cpu_nodes": len(self.on_cpu)}

    def no_offload(self) -> Iterator[Finding]:
        if not self.on_npu:
            message = f"no node runs on the NPU; on the CPU: {format_list(self.on_cpu) or 'none'}"
            yield Finding(code="no-offload", message=message)

    def not_widened(self, wanted: Collection[str]) -> Iterator[Finding]:
        if nodes := [name for name in wanted if name in self.in_8_bits]:
            message = f"`layers` asks for 16 bits, but these were built in 8: {format_list(nodes)}"
            yield Finding(code="option-ignored", node=nodes[0], message=message)

    def fallbacks(self) -> Iterator[Finding]:
        for operator, nodes in by_cause(self.on_cpu).items():
            fate = (
                "is unknown to the runtime, so a board needs a custom operator for it"
                if operator in self.unknown.values()
                else "runs on the CPU"
            )
            yield cpu_fallback(nodes, f"{operator} {fate}: {format_list(nodes, 3)}")
