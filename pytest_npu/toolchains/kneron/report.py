"""Reads Kneron's report on a build: node placement, speed, and the bit widths that it used."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

from pytest_npu.errors import FindingError
from pytest_npu.policy import Placement
from pytest_npu.results import Finding, Metrics

REPORT = "model_fx_report"
_WIDTH_ENTRIES = {
    "datapath_bitwidth_mode": "datapath bitwidth",
    "weight_bitwidth_mode": "weight bitwidth",
    "model_in_bitwidth_mode": "input bitwidth",
    "model_out_bitwidth_mode": "output bitwidth",
    "cpu_node_bitwidth_mode": "cpu bitwidth",
}
_KL730_ONLY = ("quan_config", "input_fmt")
# A node's own name may contain slashes and colons.
_NEXT_GROUP = re.compile(r"\s*(?://|\n)\s*(?=\w+: )")
# The compiler names the parts of a node by appending to the node's name.
_PART_SUFFIX = re.compile(r"_(KNX|KNOPT|KNERON)_.*", re.DOTALL)


@dataclass(frozen=True)
class Report:
    summary: dict[str, Any]  # the entries of one platform, without their prefix
    rows: list[dict[str, str]]  # the table of the compiler's nodes

    @classmethod
    def read(cls, folder: Path, platform: str) -> "Report":
        """Reads the HTML report, and the JSON summary if this version writes one.

        Raises FindingError unless it has results for the platform. After a failure it has none.
        """
        entries: dict[str, Any] = {}
        rows: list[dict[str, str]] = []
        page, summary = folder / f"{REPORT}.html", folder / f"{REPORT}.json"
        try:
            if page.exists() or not summary.exists():
                for header, *body in _Tables.of(page.read_text("utf-8", "replace")):
                    if "node" in header:
                        rows += [dict(zip(header, row, strict=False)) for row in body]
                    else:
                        entries |= {row[0]: row[-1] for row in body}
            if summary.exists():
                entries |= json.loads(summary.read_text("utf-8", "replace"))
        except (OSError, TypeError, ValueError):
            message = f"{folder.name} returned, but wrote no readable {REPORT}"
            raise FindingError("toolchain-error", message) from None
        platforms = sorted({key[3:6] for key in entries if re.match(r"kdp\d{3}/", key)})
        if not platforms:
            message = f"{folder.name} returned, but its report has no results"
            raise FindingError("toolchain-error", message)
        if platform not in platforms:
            message = f"the report of {folder.name} is for the KL{platforms[0]}, not KL{platform}"
            raise FindingError("target-mismatch", message)
        prefix = f"kdp{platform}/"
        own = {k.removeprefix(prefix): v for k, v in entries.items() if k.startswith(prefix)}
        return cls(own, rows)

    def speed(self) -> Metrics:
        fps = re.match(r"\d+(\.\d+)?(e[-+]?\d+)?", str(self.summary.get("ip_eval/fps")).strip())
        return {"fps": float(fps[0])} if fps else {}

    def placement(self, nodes: Mapping[str, tuple[str, str]]) -> Placement | None:
        """Where the model's nodes run. One with any part on the CPU counts as a CPU node.

        `nodes` gives each node of the optimized model its name in the source and its operator.
        None if the report does not say.
        """
        listed = self.summary.get("ip_eval/cpu_node", self.summary.get("cpu_node"))
        if listed is None and not self.rows:
            return None
        # The summary can say N/A although the table has a CPU node, so both are read.
        parts = {row["node"]: "node" for row in self.rows if row.get("type") == "CPU"}
        parts |= _listed_nodes(str(listed or ""))
        origins = {row["node"]: row.get("node origin", "") for row in self.rows}
        on_cpu = {}
        for part, kind in parts.items():
            candidates = part, origins.get(part), _PART_SUFFIX.sub("", part)
            whole = next((name for name in candidates if name in nodes), None)
            name, operator = nodes[whole] if whole else (part, kind)
            what = f"this {operator}" if whole in (part, None) else f"a part of this {operator}"
            on_cpu[name] = f"the NPU does not run {what}, and `fps` does not include its time"
        return Placement(npu=[name for name, _ in nodes.values() if name not in on_cpu], cpu=on_cpu)

    def ignored_options(self, arguments: Mapping[str, Any], platform: str) -> Iterator[Finding]:
        for name, entry in _WIDTH_ENTRIES.items():
            if name in arguments and entry in self.summary:
                asked, used = arguments[name], self.summary[entry]
                if _contradicts(str(asked).removeprefix("all "), str(used).removeprefix("all ")):
                    yield Finding(
                        code="option-ignored",
                        message=f"{name} is {asked}, but the report says {used}",
                        hint="this platform or version does not have the mode; choose another",
                    )
        for name in _KL730_ONLY:
            if platform != "730" and arguments.get(name):
                message = f"{name} is for the KL730, and ktc ignores it for the KL{platform}"
                yield Finding(code="option-ignored", message=message, hint="remove the option")


def _contradicts(asked: str, used: str) -> bool:
    """How a report writes a mixed mode is not published, but plain int8 is not one."""
    return used != asked and (asked.startswith("int") or used == "int8")


def _listed_nodes(entry: str) -> dict[str, str]:
    """The operator of each node in "Operator: node, node//Operator: node"."""
    text = entry.strip().removesuffix("//")
    if text in ("N/A", ""):
        return {}
    operators = {}
    for group in _NEXT_GROUP.split(text):
        operator, colon, names = group.partition(": ")
        for name in filter(None, map(str.strip, (names if colon else group).split(","))):
            operators[name] = operator if colon else "node"
    return operators


class _Tables(HTMLParser):
    """Collects the text of a page's tables, by table, row and cell."""

    def __init__(self) -> None:
        super().__init__()
        self._tables: list[list[list[str]]] = [[[]]]
        self._text = ""

    @classmethod
    def of(cls, page: str) -> list[list[list[str]]]:
        parser = cls()
        parser.feed(page)
        tables = ([row for row in table if row] for table in parser._tables)
        return [table for table in tables if table]

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag == "table":
            self._tables.append([[]])
        elif tag == "tr":
            self._tables[-1].append([])
        elif tag in ("th", "td"):
            self._text = ""

    def handle_data(self, data: str) -> None:
        self._text += data

    def handle_endtag(self, tag: str) -> None:
        if tag in ("th", "td"):
            self._tables[-1][-1].append(self._text.strip())
