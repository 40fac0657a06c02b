"""Output folders, which never replace what a user has."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_npu.errors import InputError


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives a draft to fill. It goes to `path` at the end, unless it is empty."""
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
