"""Removes local paths and the project's variables from text that will be sent to a vendor."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_npu.config.documents import read_text
from pytest_npu.config.project import PROJECT_FILE, load_project
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.process.redaction import SHORTEST_SECRET

_PATH = re.compile(r"(?<![\w.])/+([^\s/'\":;,()\[\]]+)(/[^\s'\":;,()\[\]]*)?")


class Redactor:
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
