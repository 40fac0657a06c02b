"""Writes a first case for a model and its data."""

import json
import tempfile
from pathlib import Path

from pytest_npu.errors import InputError
from pytest_npu.process import Children, Exit, log_tail
from pytest_npu.scaffold.draft import Draft, Wish
from pytest_npu.scaffold.text import case_text

_TIMEOUT = 600


def draft_case(wish: Wish) -> tuple[str, Draft]:
    """The case's text, and what was found out for it in a child process."""
    children = Children("pytest_npu.scaffold.probe")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "wish.json").write_text(wish.model_dump_json())
        try:
            ended = children.run([name], folder=folder, log=folder / "log", timeout=_TIMEOUT)
        finally:
            children.close()
        if ended != Exit(0):
            problem = f"took more than {_TIMEOUT} s" if ended.timed_out else ended.describe()
            tail = "".join(f"\n  | {line}" for line in log_tail(folder / "log"))
            raise InputError(f"the process reading {wish.model} and its data {problem}{tail}")
        reply = json.loads((folder / "reply.json").read_text())
    if isinstance(reply, str):
        raise InputError(reply)
    draft = Draft(**reply)
    return case_text(wish, draft), draft
