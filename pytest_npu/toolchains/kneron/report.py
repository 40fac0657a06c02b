"""What Kneron's report says about a build: placement, speed, and the widths that it used."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_npu.policy import Placement
from pytest_npu.results import Finding, Metrics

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


def read_placement(report: Mapping[str, Any], log: str, nodes: Sequence[str]) -> Placement | None:
    """None if the toolchain does not say. `report` has one platform's entries, without prefix."""
    operators = _cpu_nodes(report.get("ip_eval/cpu_node"))
    if not operators and (warned := re.search(r"this model has ([1-9]\d*) CPU ops", log)):
        on_cpu = int(warned[1])
        return Placement(unnamed_npu=max(len(nodes) - on_cpu, 0), unnamed_cpu=on_cpu)
    if operators is None:
        return None
    return Placement(
        npu=[name for name in nodes if name not in operators],
        cpu={
            name: f"the NPU does not run this {operator}, and `fps` does not include its time"
            for name, operator in operators.items()
        },
    )


def read_speed(report: Mapping[str, Any]) -> Metrics:
    fps = re.match(r"\d+(\.\d+)?(e[-+]?\d+)?", str(report.get("ip_eval/fps")).strip())
    return {"fps": float(fps[0])} if fps else {}


def _cpu_nodes(entry: object) -> dict[str, str] | None:
    if entry is None:
        return None
    found = {}
    text = str(entry).strip().removesuffix("//")
    for group in _NEXT_GROUP.split(text) if text not in ("N/A", "") else ():
        operator, colon, names = group.partition(": ")
        for name in filter(None, map(str.strip, (names if colon else group).split(","))):
            found[name] = operator if colon else "node"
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
