"""Forks one child for each request on stdin, so that heavy imports are paid for once.

Run as `python -m pytest_npu.process.forkserver MODULE`. The server calls MODULE's `warm_up()`,
and each child its `main(argv)`. The server itself runs no model, so no child
inherits another's state.
"""

import contextlib
import ctypes
import faulthandler
import gc
import importlib
import json
import os
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from pytest_npu.process.ending import (
    CLEANUP_FILE,
    CLEANUP_VARIABLE,
    clean_up_after,
    kill_descendants,
)
from pytest_npu.process.logs import trim
from pytest_npu.process.progress import report_progress, seconds_without_progress

POLL_SECONDS = 0.002
SLOW_POLL_SECONDS = 0.05
_PR_SET_CHILD_SUBREAPER = 36
_MALLOC_OPTIONS = ((-3, 2**25), (-1, 2**28))  # M_MMAP_THRESHOLD and M_TRIM_THRESHOLD


def _be_child(main: Callable[[list[str]], int], request: dict[str, Any]) -> NoReturn:
    status = 1
    try:
        os.setsid()
        log = os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.chdir(request["folder"])
        os.environ[CLEANUP_VARIABLE] = str(Path(request["folder"], CLEANUP_FILE))
        faulthandler.enable(all_threads=False)
        status = main(request["argv"])
    except BaseException:
        traceback.print_exc()
    finally:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)


def _supervise(child: int, request: dict[str, Any]) -> dict[str, Any]:
    """Wait for the child, and leave nothing that it started behind."""
    start = time.monotonic()
    report_progress()
    timed_out = past_deadline = False
    while True:
        finished, status = os.waitpid(child, os.WNOHANG)
        if finished:
            break
        elapsed = time.monotonic() - start
        past_deadline = elapsed > request["total"]
        timed_out = past_deadline or seconds_without_progress() > request["timeout"]
        with contextlib.suppress(OSError):
            trim(Path(request["log"]))
        pause = POLL_SECONDS if elapsed < 1 else SLOW_POLL_SECONDS
        # Nothing is sent while a child runs, so a readable stdin means that pytest has gone.
        if timed_out or select.select([sys.stdin], [], [], pause)[0]:
            os.kill(child, signal.SIGKILL)
            status = os.waitpid(child, 0)[1]
            break
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    _end_orphans()
    with contextlib.suppress(OSError, ValueError):
        trim(Path(request["log"]))
    clean_up_after(Path(request["folder"]))
    code = os.waitstatus_to_exitcode(status)
    return {"status": code, "timed_out": timed_out, "past_deadline": past_deadline}


def _end_orphans() -> None:
    """On Linux they have become our children, daemons included."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                kill_descendants(os.getpid())
                os.wait()


def _say(replies: int, value: object) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(replies, json.dumps(value).encode() + b"\n")


def serve(module: str) -> None:
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # glibc would hand each large array back to the kernel, and fault it in again.
        if hasattr(libc, "mallopt"):
            for option, size in _MALLOC_OPTIONS:
                libc.mallopt(option, size)
    replies = os.dup(1)
    os.dup2(2, 1)  # a library that prints on import must not be taken for a reply
    jobs = importlib.import_module(module)
    jobs.warm_up()
    gc.freeze()  # a collection in a child would copy every page that it looks at
    for line in sys.stdin:
        request = json.loads(line)
        child = os.fork()
        if child == 0:
            os.close(replies)
            _be_child(jobs.main, request)
        _say(replies, child)  # so that it can be ended if this server is killed
        _say(replies, _supervise(child, request))


if __name__ == "__main__":
    serve(sys.argv[1])
    os._exit(0)  # unloading the libraries would take longer than most jobs
