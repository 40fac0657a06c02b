"""Reads a folder of artifacts: is it whole, and which nodes does it run?"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pytest_npu.errors import FindingError, format_list
from pytest_npu.results import Finding, Metrics, Record
from pytest_npu.results.fallbacks import cpu_fallback

MODEL = "model.onnx"
_MANIFEST = "tidl.json"


class Placement(Record):
    subgraphs: int
    npu_nodes: int
    cpu_nodes: int
    cpu_names: list[str] = []  # empty where TIDL counted other nodes than the file's

    def metrics(self) -> Metrics:
        return {"npu_nodes": self.npu_nodes, "cpu_nodes": self.cpu_nodes}

    def no_offload(self) -> Iterator[Finding]:
        if not self.npu_nodes:
            yield Finding(
                code="no-offload",
                message=f"TIDL took none of the {self.cpu_nodes} nodes, so all ran on the CPU",
                hint="check any deny list, and the operators that your release supports",
            )

    def fallback(self) -> Iterator[Finding]:
        if self.cpu_nodes and self.npu_nodes:
            names = f": {format_list(self.cpu_names)}" if self.cpu_names else ""
            share = f"{self.cpu_nodes} of {self.cpu_nodes + self.npu_nodes}"
            yield cpu_fallback(
                self.cpu_names, f"TIDL left {share} nodes on the CPU, in float{names}"
            )


class Manifest(Record):
    """What later jobs need to know of a build."""

    target: str
    arguments: dict[str, Any]  # the driver's
    placement: Placement
    memory_findings: list[Finding]

    @classmethod
    def beside(cls, artifacts: Path) -> Self:
        return cls.model_validate_json(artifacts.with_name(_MANIFEST).read_bytes())

    def write_beside(self, artifacts: Path) -> None:
        artifacts.with_name(_MANIFEST).write_text(self.model_dump_json())


def _incomplete(problem: str) -> FindingError:
    return FindingError("toolchain-error", f"TIDL returned, but {problem}")


def _text(path: Path) -> str:
    if not path.is_file():
        raise _incomplete(f"left no {path.name}")
    return path.read_text(errors="replace")


def read_placement(folder: Path, nodes: list[str]) -> Placement:
    """allowedNode.txt counts the subgraphs, then gives each one's size and its nodes' indices."""
    words = iter(_text(folder / "allowedNode.txt").split())
    total = re.search(r"(?m)^\s*numGraphNodes\s*=\s*(\d+)", _text(folder / "onnxrtMetaData.txt"))
    if total is None:
        raise _incomplete("its onnxrtMetaData.txt has no numGraphNodes")
    count = int(total[1])
    try:
        subgraphs = int(next(words))
        taken = [int(next(words)) for _ in range(subgraphs) for _ in range(int(next(words)))]
    except (StopIteration, ValueError):
        raise _incomplete("its allowedNode.txt is cut short or damaged") from None
    offloaded = set(taken)
    in_range = all(0 <= index < count for index in taken) and subgraphs >= 0
    if next(words, None) or len(offloaded) < len(taken) or not in_range:
        raise _incomplete(f"its allowedNode.txt does not fit a graph of {count} nodes")
    left = [name for index, name in enumerate(nodes) if index not in offloaded]
    return Placement(
        subgraphs=subgraphs,
        npu_nodes=len(taken),
        cpu_nodes=count - len(taken),
        cpu_names=left if count == len(nodes) else [],
    )


def check_binaries(folder: Path, subgraphs: int) -> None:
    """The lists of nodes are written first, and do not show that the build came to its end."""
    for pattern in ("*_tidl_net.bin", "*_tidl_io_*.bin"):
        found = sum(path.stat().st_size > 0 for path in folder.glob(pattern))
        if found < subgraphs:
            raise _incomplete(f"left {found} {pattern} for {subgraphs} subgraph(s)")


def deployable(folder: Path) -> list[Path]:
    """What a board needs, and the tables that name its traces."""
    patterns = ("*.bin", "allowedNode.txt", "onnxrtMetaData.txt", "**/*layer_info.txt")
    return sorted({path for pattern in patterns for path in folder.glob(pattern)})
