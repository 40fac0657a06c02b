"""Runs an outside command to its end or its timeout, and relays what it prints."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from pytest_npu.process.ending import Exit, clean_up, kill_descendants, run_if_killed
from pytest_npu.process.progress import report_progress
from pytest_npu.process.redaction import redacted

# These are for our own interpreter, and would break another one.
_OURS = ("PYTHONHOME", "PYTHONSAFEPATH")
_LONGEST_LINE = 2**16
_POLL_SECONDS = 0.05


def run_command(
    command: Sequence[str],
    folder: Path,
    sink: Callable[[bytes], object],
    env: Mapping[str, str],
    secrets: Mapping[str, str],
    *,
    timeout: float | None = None,
    cleanup: list[str] | None = None,
    results: Iterable[Path] = (),
) -> Exit:
    """Runs the command. `sink` gets whole lines, with each secret's value replaced by ${NAME}.

    `results` has a file or folder for each sample, in order. When the command writes the next one,
    that is progress, and so is its end.
    """
    inherited = {name: value for name, value in os.environ.items() if name not in _OURS}
    run_if_killed(cleanup)
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=inherited | dict(env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        in_time = _relay(process, sink, secrets, timeout, deque(results))
    finally:
        if process.poll() is None:
            kill_descendants(process.pid)
            process.kill()
        status = process.wait()
        if cleanup and status:
            clean_up(cleanup)
        run_if_killed(None)
    report_progress()
    # Shells and container engines report a signal as 128 more than its number.
    relayed = status - 128 in signal.valid_signals() and status - 128 < signal.SIGSYS + 1
    return Exit(128 - status if relayed else status, timed_out=not in_time)


def _relay(
    process: subprocess.Popen[bytes],
    sink: Callable[[bytes], object],
    secrets: Mapping[str, str],
    timeout: float | None,
    awaited: deque[Path],
) -> bool:
    """Relays the output until the process ends. Returns False if it ran out of time.

    The end of the pipe says nothing: a daemon may keep it open, and a process may close it early.
    """
    assert process.stdout is not None
    deadline = time.monotonic() + (timeout or float("inf"))
    pending, reads_after_end = b"", 0
    with process.stdout as pipe:
        while time.monotonic() < deadline and reads_after_end < 32:
            _note_results(awaited)
            ended = process.poll() is not None
            reads_after_end += ended
            if not select.select([pipe], [], [], 0 if ended else _POLL_SECONDS)[0]:
                if ended:
                    break
            elif chunk := os.read(pipe.fileno(), _LONGEST_LINE):
                pending += chunk
                if not (cut := pending.rfind(b"\n") + 1) and len(pending) > 2**20:
                    pending = redacted(pending, secrets)
                    cut = max(len(pending) - _LONGEST_LINE, 0)  # a secret may have begun there
                sink(redacted(pending[:cut], secrets))
                pending = pending[cut:]
            else:
                break
    if pending:
        sink(redacted(pending, secrets) + b"\n")
    while process.poll() is None and time.monotonic() < deadline:
        _note_results(awaited)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
    return process.returncode is not None


def _note_results(awaited: deque[Path]) -> None:
    """Each result counts once, so a command that writes in a loop is still stopped."""
    with contextlib.suppress(OSError):
        while awaited and (
            any(awaited[0].iterdir()) if awaited[0].is_dir() else awaited[0].exists()
        ):
            awaited.popleft()
            report_progress()
