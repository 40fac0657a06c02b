"""Notices an input that changes during a run. Its results would be stored as the old one's."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytest_npu.errors import InputError
from pytest_npu.pipeline.protocol import Survey

_STAMPS_FILE = "stamps.json"


def _stamp(path: str) -> list[int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (every job does this for every sample)
    except (OSError, ValueError):
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def stamped(survey: Callable[[], Survey], folder: Path) -> Survey:
    """Leaves in `folder` the state of each file and folder that the survey opened."""
    stamps: dict[str, list[int] | None] = {}

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        opens = event in ("open", "os.listdir", "os.scandir") and not isinstance(arguments[0], int)
        if opens and "importlib._bootstrap" not in sys._getframe(1).f_code.co_filename:
            path = os.path.abspath(os.fsdecode(arguments[0] or "."))  # noqa: PTH100
            if path not in stamps and not path.startswith(str(folder)):
                stamps[path] = _stamp(path)

    sys.addaudithook(note)
    found = survey()
    (folder / _STAMPS_FILE).write_text(json.dumps([found.digest, found.labels_digest, stamps]))
    return found


def check_unchanged(section: str, survey: Callable[[], Survey], folder: Path) -> None:
    """A file that was only touched costs a second survey."""
    digest, labels_digest, stamps = json.loads((folder / _STAMPS_FILE).read_bytes())
    if touched := next((path for path, stamp in stamps.items() if _stamp(path) != stamp), None):
        now = survey()
        if (now.digest, now.labels_digest) != (digest, labels_digest):
            raise InputError(f"{touched} changed during the run; run again", key=(section,))
