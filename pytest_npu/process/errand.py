"""Calls one function in a child process, for commands that read a model once."""

import importlib
import json
import tempfile
from pathlib import Path
from typing import Any

from pytest_npu.errors import InputError
from pytest_npu.process.children import Children
from pytest_npu.process.ending import Exit
from pytest_npu.process.logs import log_tail

_TIMEOUT = 600


def run_errand(function: str, argument: Any, doing: str) -> Any:
    """`function` is module:name, and takes and returns JSON values in a folder of its own."""
    children = Children(__name__)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "errand.json").write_text(json.dumps([function, argument]))
        try:
            ended = children.run([], folder=folder, log=folder / "log", timeout=_TIMEOUT)
        finally:
            children.close()
        if ended != Exit(0) or not (folder / "reply.json").exists():
            problem = f"took more than {_TIMEOUT} s" if ended.timed_out else ended.describe()
            tail = "".join(f"\n  | {line}" for line in log_tail(folder / "log"))
            raise InputError(f"the process {doing} {problem}{tail}")
        result, problem = json.loads((folder / "reply.json").read_text())
    if problem is not None:
        raise InputError(problem)
    return result


def warm_up() -> None:
    """There is only one child."""


def main(argv: list[str]) -> int:
    folder = Path.cwd()
    function, argument = json.loads((folder / "errand.json").read_text())
    module, _, name = function.partition(":")
    reply: tuple[Any, str | None]
    try:
        reply = getattr(importlib.import_module(module), name)(argument), None
    except InputError as error:
        reply = None, str(error)
    (folder / "reply.json").write_text(json.dumps(reply))
    return 0
