"""Writes the files and folders that commands produce."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_npu.errors import InputError
from pytest_npu.report.writing import write_report


def write_json(path: Path, value: object) -> None:
    write_report(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder, and copy its contents to `path`, which must be new or empty."""
    with tempfile.TemporaryDirectory(prefix="npu-") as scratch:
        try:
            if path.exists() and not (path.is_dir() and not any(path.iterdir())):
                raise InputError(f"{path} exists and is not an empty folder; choose another --out")
            (draft := Path(scratch, "draft")).mkdir()
            yield draft
            if any(draft.iterdir()):
                shutil.copytree(draft, path, dirs_exist_ok=True)
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror or error}") from None
