"""Where a project's cache lies, when no folder is asked for."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from pytest_npu.option_values import CACHE_FOLDER


def default_cache_folder(root: Path) -> Path:
    """In the project; if that is read-only, in the user's cache folder or the temporary one."""
    usual = root / CACHE_FOLDER
    if _is_writable(usual):
        return usual
    users = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pytest-npu")  # noqa: PTH111
    if users.is_absolute() and _is_writable(users):
        return users
    with suppress(OSError):
        temporary = Path(tempfile.gettempdir(), f"pytest-npu-{os.getuid()}")
        temporary.mkdir(mode=0o700, exist_ok=True)
        if temporary.lstat().st_uid == os.getuid():  # another user could plant results in theirs
            return temporary
    return usual


def fallback_note(root: Path, folder: Path) -> str | None:
    usual = root / CACHE_FOLDER
    return None if folder == usual else f"npu cache: {folder}, since {usual} cannot be written"


def _is_writable(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    return os.access(nearest, os.W_OK | os.X_OK)
