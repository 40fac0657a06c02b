"""Runs an outside command to its end or its timeout, and relays what it prints."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pytest_npu.process.ending import Exit, clean_up, kill_descendants, run_if_killed
from pytest_npu.process.redaction import redacted

# These belong to our interpreter, and would lead another astray.
_OURS = ("PYTHONHOME", "PYTHONSAFEPATH")
_LONGEST_LINE = 2**16


def run_command(
    command: Sequence[str],
    folder: Path,
    sink: Callable[[bytes], object],
    env: Mapping[str, str],
    secrets: Mapping[str, str],
    *,
    timeout: float | None = None,
    cleanup: list[str] | None = None,
) -> Exit:
    """`sink` gets whole lines, in which each secret's value is replaced by ${NAME}."""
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
        in_time = _relay(process, sink, secrets, timeout)
    finally:
        if process.poll() is None:
            kill_descendants(process.pid)
            process.kill()
        status = process.wait()
        if cleanup and status:
            clean_up(cleanup)
        run_if_killed(None)
    # Shells and container engines report a signal as 128 more than its number.
    relayed = status - 128 in signal.valid_signals() and status - 128 < signal.SIGSYS + 1
    return Exit(128 - status if relayed else status, timed_out=not in_time)


def _relay(
    process: subprocess.Popen[bytes],
    sink: Callable[[bytes], object],
    secrets: Mapping[str, str],
    timeout: float | None,
) -> bool:
    """Until the process ends, not its pipe, which a daemon that it left may hold open."""
    assert process.stdout is not None
    deadline = time.monotonic() + (timeout or float("inf"))
    pending, reads_after_end = b"", 0
    with process.stdout as pipe:
        while time.monotonic() < deadline and reads_after_end < 32:
            ended = process.poll() is not None
            reads_after_end += ended
            if not select.select([pipe], [], [], 0 if ended else 0.05)[0]:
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
    sink(redacted(pending, secrets) + b"\n" * bool(pending))
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(timeout and max(deadline - time.monotonic(), 0))
    return process.returncode is not None
