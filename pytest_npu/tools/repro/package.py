"""Writes the case, record and README of a reproduction, without local paths or secrets."""

import json
import os
import platform
import re
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from pytest_npu.config.documents import read_text
from pytest_npu.config.project import PROJECT_FILE, load_project
from pytest_npu.config.targets import Catalogue, Profile
from pytest_npu.errors import format_list
from pytest_npu.pipeline.job_runner import library_versions
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.process.redaction import SHORTEST_SECRET
from pytest_npu.report.failure import one_line
from pytest_npu.results import Stage
from pytest_npu.toolchains import VendorToolchain
from pytest_npu.toolchains.registry import installed
from pytest_npu.tools.repro.outline import Outline, Part

CASE_FILE = "repro.npu.yaml"
RECORD_FILE = "repro.json"
LOG_FILE = "log.txt"
_CONTENTS = {
    "model.onnx": "the model",
    "model.tflite": "the model",
    "calibration": "its calibration inputs; the first axis counts samples",
    "evaluation": "the inputs that it is tested on",
    "expected": "the reference's outputs, in a folder for each sample",
    "actual": "the outputs under test",
    "expected_codes": "the reference's outputs as integers",
    "actual_codes": "the outputs under test, as integers",
    LOG_FILE: "everything that the failing process printed",
    RECORD_FILE: "versions, effective options and figures",
    CASE_FILE: "the test, with its options and limits",
}
_PATH = re.compile(r"(?<![\w.])/+([^\s/'\":;,()\[\]]+)(/[^\s'\":;,()\[\]]*)?")


def write_case(folder: Path, case: dict[str, Any]) -> Path:
    _write_yaml(folder / CASE_FILE, {key: value for key, value in case.items() if value})
    return folder / CASE_FILE


def _write_yaml(path: Path, value: object) -> None:
    text = yaml.safe_dump(value, sort_keys=False, default_flow_style=None, allow_unicode=True)
    path.write_text(text, encoding="utf-8")


def described(outline: Outline, part: Part) -> str:
    nodes = outline.nodes_of(part)
    names = format_list((f"{node.name} ({node.operator})" for node in nodes), 6)
    return one_line(f"{len(nodes)} of {len(outline.nodes)} nodes: {names}")


def write_package(
    folder: Path,
    target: Profile,
    toolchain: str,
    stage: Stage,
    evidence: Sequence[str],
    notes: Sequence[str],
    record: dict[str, Any],
) -> None:
    """Write the README and records. `evidence` is shown verbatim; `notes` are paragraphs."""
    options = f"-m {stage} --npu-device" if stage == "device" else f"-m {stage}"
    (folder / "pytest.ini").write_text(f"[pytest]\naddopts = {options}\n")
    if target.name not in Catalogue().profiles:
        _write_yaml(folder / f"{target.name}.yaml", _profile_file(target))
        _write_yaml(folder / PROJECT_FILE, {"profiles": [f"{target.name}.yaml"]})
    record = {"format": 1, "target": target.name, "toolchain": toolchain, "stage": stage, **record}
    record["environment"] = {"python": platform.python_version(), **library_versions()}
    (folder / RECORD_FILE).write_text(json.dumps(record, indent=1, allow_nan=False) + "\n")
    replay = "Install pytest-npu, and run `pytest` in this folder."
    entry_point = installed().get(toolchain)
    if entry_point is None or issubclass(entry_point.load(), VendorToolchain):
        replay += (
            f" If {toolchain} is not in the same Python environment, say in `{PROJECT_FILE}` how "
            "it is started; the first run explains the keys."
        )
    if stage == "device":
        replay += (
            f" **Replaying needs the board**: list it under `devices` in `{PROJECT_FILE}`. "
            "`pytest-npu diff expected actual` shows the difference without one."
        )
    rows = [
        f"| `{name}` | {what} |" for name, what in _CONTENTS.items() if (folder / name).exists()
    ]
    paragraphs = [
        f"# `{stage}` fails for {target.name} with {toolchain}",
        "\n".join(f"    {one_line(line)}" for line in evidence),
        *(textwrap.fill(text, 100, break_on_hyphens=False) for text in (*notes, replay)),
        "\n".join(["| Name | Contents |", "|---|---|", *rows]),
    ]
    (folder / "README.md").write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")


def _profile_file(target: Profile) -> dict[str, Any]:
    """A project's own profile, in one file."""
    file = target.model_dump(exclude_defaults=True, exclude={"name", "aliases", "inferred"})
    file |= {"documented": {}, "inferred": {}}

    def basis(name: str) -> dict[str, Any]:
        facts: dict[str, Any] = file["inferred" if name in target.inferred else "documented"]
        return facts

    for fact, value in file.pop("facts").items():
        if isinstance(value, dict):
            for entry, item in value.items():
                basis(f"{fact}.{entry}").setdefault(fact, {})[entry] = item
        else:
            basis(fact)[fact] = value
    return file


class Redactor:
    """Removes local paths and the project's variables from text that will be sent."""

    def __init__(self, cell: Cell) -> None:
        root, case = cell.toolchain.root.absolute(), cell.variant.document.path.absolute()
        project = load_project(root).settings
        variables: dict[str, str] = {}
        for path in filter(Path.exists, (case, root / PROJECT_FILE)):
            names = re.findall(r"\$\{(\w+)\}", read_text(path))
            variables |= {os.environ.get(name, ""): f"<{name}>" for name in names}
        environments = [board.env for board in project.devices.values()]
        environments += [(keys or {}).get("env") or {} for keys in project.toolchains.values()]
        for env in environments:
            variables |= {str(value): f"<{name}>" for name, value in env.items()}
        # These are replaced literally, since a name with spaces would end a match of _PATH.
        variables |= {str(case.parent): "<project>", str(root): "<project>"}
        with suppress(RuntimeError):
            variables[str(Path.home())] = "<home>"
        longest_first = sorted(variables.items(), key=lambda entry: -len(entry[0]))
        self._hidden = {text: name for text, name in longest_first if len(text) >= SHORTEST_SECRET}

    def text(self, text: str) -> str:
        for hidden, name in self._hidden.items():
            text = text.replace(hidden, name)
        return _PATH.sub(_without_folders, text)

    def value(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def _without_folders(match: re.Match[str]) -> str:
    """Hide a local path's folders. A node's name, such as /head/Conv, stays unchanged."""
    is_ours = match[2] and os.path.isdir(f"/{match[1]}")  # noqa: PTH112 - it never raises
    return f"<path>/{Path(match[0]).name}" if is_ours else match[0]
