"""Calls a function in a child process, for the commands."""

import importlib
import json
import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from pytest_npu.errors import FindingError, InputError
from pytest_npu.process.children import ForkServer
from pytest_npu.process.ending import Exit
from pytest_npu.process.logs import log_tail

_TIMEOUT = 600
_REQUEST, _REPLY = "errand.json", "reply.json"


def run_errand(function: str, arguments: Mapping[str, Any], doing: str) -> Any:
    """`function` is module:name. It runs in a folder of its own, and any failure is InputError.

    All travels as JSON: paths arrive as text, and records return as their fields.
    """
    with closing(ForkServer(__name__)) as children:
        return run_errand_on(children, function, arguments, doing, _TIMEOUT)


def run_errand_on(
    children: ForkServer, function: str, arguments: Mapping[str, Any], doing: str, timeout: float
) -> Any:
    """For many errands, on a module that has made the imports and shares this one's `main`."""
    with tempfile.TemporaryDirectory(prefix="npu-") as name:
        folder = Path(name)
        (folder / _REQUEST).write_text(json.dumps([function, arguments], default=str))
        ended = children.run([], folder=folder, log=folder / "log", timeout=timeout)
        if ended != Exit(0) or not (folder / _REPLY).exists():
            problem = f"took more than {timeout:g} s" if ended.timed_out else ended.describe()
            tail = "".join(f"\n  | {line}" for line in log_tail(folder / "log"))
            raise InputError(f"the process {doing} {problem}{tail}")
        result, problem = json.loads((folder / _REPLY).read_text())
    if problem is not None:
        raise InputError(problem)
    return result


def warm_up() -> None:
    """A function's module imports what it needs."""


def main(argv: list[str]) -> int:
    folder = Path.cwd()
    function, arguments = json.loads((folder / _REQUEST).read_text())
    module, _, name = function.partition(":")
    reply: tuple[Any, str | None]
    try:
        reply = getattr(importlib.import_module(module), name)(**arguments), None
    except (InputError, FindingError) as error:
        reply = None, str(error)
    (folder / _REPLY).write_text(json.dumps(reply, default=lambda record: record.model_dump()))
    return 0
