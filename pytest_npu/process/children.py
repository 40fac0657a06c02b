"""Runs jobs in child processes, each with a timeout, a private folder and a log."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# One thread each: workers supply the parallelism, and sums keep one order.
CHILD_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
}
_TAIL_BYTES = 16_384
_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")
# Python's account of where it was stays in the log; the tail is for the last words before it.
_STACK = re.compile(
    r'Traceback \(most recent|Stack \(most recent|Extension modules:|  File "|    .*|\s*$'
)


@dataclass(frozen=True)
class Exit:
    status: int  # negative: the signal that ended the child
    timed_out: bool = False

    def describe(self) -> str:
        if self.status >= 0:
            return f"exited with status {self.status}"
        try:
            name = signal.Signals(-self.status).name
        except ValueError:
            name = f"signal {-self.status}"
        return f"was killed by {name} ({signal.strsignal(-self.status)})"


class Children:
    """Calls `main(argv)` of one module, in a fresh child process each time."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._server: subprocess.Popen[bytes] | None = None

    def run(self, argv: list[str], *, folder: Path, log: Path, timeout: float) -> Exit:
        server = self._server = self._server or self._start(log)
        assert server.stdin is not None and server.stdout is not None
        request = {"argv": argv, "folder": str(folder), "log": str(log), "timeout": timeout}
        try:
            with contextlib.suppress(BrokenPipeError):
                server.stdin.write(json.dumps(request).encode() + b"\n")
            reply = server.stdout.readline()
        except BaseException:
            self.close()
            raise
        if not reply:
            self.close()
            return Exit(server.returncode or 1)
        return Exit(**json.loads(reply))

    def command(self, argv: list[str]) -> str:
        """The shell command that does the same job by itself."""
        return shlex.join([sys.executable, "-m", self._module, *argv])

    def close(self) -> None:
        """End the server, and with it any child that is still running."""
        if server := self._server:
            self._server = None
            server.communicate()

    def _start(self, log: Path) -> subprocess.Popen[bytes]:
        with log.open("ab") as first_log:
            return subprocess.Popen(
                # -P: a file in the project must not stand in for a library of the same name.
                [sys.executable, "-P", "-m", "pytest_npu.process.forkserver", self._module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=first_log,
                bufsize=0,
                env=os.environ | CHILD_ENVIRONMENT,
                start_new_session=True,  # Ctrl-C reaches pytest, which closes the server
            )


def log_tail(log: Path, lines: int = 8) -> list[str]:
    """The last telling lines of a log, whatever bytes it holds."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
            text = file.read().decode("utf-8", "replace")
    except OSError:
        return []
    cleaned = (_CONTROL.sub("", line) for line in text.splitlines())
    return [line[:200] for line in cleaned if not _STACK.match(line)][-lines:]
