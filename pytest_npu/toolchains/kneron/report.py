"""What Kneron's report says about a build: placement, speed, and the widths that it used."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_npu.errors import format_list
from pytest_npu.results import Finding, Metrics, Record
from pytest_npu.results.fallbacks import by_cause, cpu_fallback

_WIDTH_ENTRIES = {
    "datapath_bitwidth_mode": "datapath bitwidth",
    "weight_bitwidth_mode": "weight bitwidth",
    "model_in_bitwidth_mode": "input bitwidth",
    "model_out_bitwidth_mode": "output bitwidth",
    "cpu_node_bitwidth_mode": "cpu bitwidth",
}
_KL730_ONLY = ("quan_config", "input_fmt")
# A node's own name may hold slashes and colons.
_NEXT_GROUP = re.compile(r"\s*(?://|\n)\s*(?=\w+: )")


class Placement(Record):
    npu_nodes: int
    cpu_nodes: dict[str, str] | None  # each node's operator; None if the toolchain does not say
    fps: float | None

    @classmethod
    def read(cls, report: Mapping[str, Any], log: str, nodes: Sequence[str]) -> "Placement":
        """`report` has the entries of one platform, without their prefix."""
        on_cpu = _cpu_nodes(report.get("ip_eval/cpu_node"))
        if not on_cpu and (warned := re.search(r"this model has ([1-9]\d*) CPU ops", log)):
            on_cpu = {f"(unnamed {index + 1})": "a node" for index in range(int(warned[1]))}
            left = max(len(nodes) - len(on_cpu), 0)
        else:
            left = sum(name not in (on_cpu or {}) for name in nodes)
        fps = re.match(r"\d+(\.\d+)?(e[-+]?\d+)?", str(report.get("ip_eval/fps")).strip())
        return cls(npu_nodes=left, cpu_nodes=on_cpu, fps=float(fps[0]) if fps else None)

    def metrics(self) -> Metrics:
        found: Metrics = {} if self.fps is None else {"fps": self.fps}
        if self.cpu_nodes is not None:
            found |= {"npu_nodes": self.npu_nodes, "cpu_nodes": len(self.cpu_nodes)}
        return found

    def no_offload(self) -> Iterator[Finding]:
        if self.cpu_nodes and not self.npu_nodes:
            message = f"no node runs on the NPU: {format_list(self.cpu_nodes)} went to the CPU"
            yield Finding(code="no-offload", message=message)

    def fallbacks(self) -> Iterator[Finding]:
        for operator, nodes in by_cause(self.cpu_nodes or {}).items():
            message = f"{operator} runs on the CPU, which `fps` leaves out: {format_list(nodes, 3)}"
            yield cpu_fallback(nodes, message)


def _cpu_nodes(entry: object) -> dict[str, str] | None:
    if entry is None:
        return None
    found = {}
    text = str(entry).strip().removesuffix("//")
    for group in _NEXT_GROUP.split(text) if text not in ("N/A", "") else ():
        operator, colon, names = group.partition(": ")
        for name in filter(None, map(str.strip, (names if colon else group).split(","))):
            found[name] = operator if colon else "a node"
    return found


def ignored_options(
    arguments: Mapping[str, Any], report: Mapping[str, Any], platform: str
) -> Iterator[Finding]:
    for name, entry in _WIDTH_ENTRIES.items():
        if name in arguments and entry in report:
            asked, used = (str(v).removeprefix("all ") for v in (arguments[name], report[entry]))
            # How a report spells a mixed mode is not published, but one width is not a mixture.
            if used != asked and (asked.startswith("int") or used == "int8"):
                yield Finding(
                    code="option-ignored",
                    message=f"{name} is {arguments[name]}, but the report says {report[entry]}",
                    hint="this platform or version does not have the mode; choose another",
                )
    for name in _KL730_ONLY if platform != "730" else ():
        if arguments.get(name):
            message = f"{name} is for the KL730; ktc drops it for the KL{platform} without a word"
            yield Finding(code="option-ignored", message=message)
