"""One user of a board at a time."""

import os
import tempfile
from pathlib import Path

from filelock import BaseFileLock, FileLock

from pytest_npu.config.project import Board
from pytest_npu.digests import digest_of


def board_lock(board: Board) -> BaseFileLock:
    """It lies outside the cache, so that other runs and other checkouts wait too."""
    key = digest_of(board.name or [board.command, board.env], os.getuid())
    return FileLock(Path(tempfile.gettempdir()) / f"pytest-npu-board-{key[:16]}.lock")
