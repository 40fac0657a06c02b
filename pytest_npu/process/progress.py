"""Lets a child process tell the fork server that it has made progress, which restarts its timeout.

Progress is a finished sample or a finished call to a toolchain. Printing is not progress.
"""

import ctypes
import mmap
import time

# Anonymous memory is shared with forked children, but not with the programs that they start.
_last = ctypes.c_double.from_buffer(mmap.mmap(-1, ctypes.sizeof(ctypes.c_double)))


def report_progress() -> None:
    _last.value = time.monotonic()


def seconds_without_progress() -> float:
    return time.monotonic() - _last.value
