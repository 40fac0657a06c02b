"""Starts someone else's software: in another interpreter, in a container, or behind a prefix."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_npu.errors import UsageError
from pytest_npu.process.ending import Exit, clean_up, kill_descendants, run_if_killed

IN_CONTAINER = "/npu"
# These belong to our interpreter, and would lead another astray.
_OURS = ("PYTHONHOME", "PYTHONSAFEPATH")
SHORTEST_SECRET = 6  # shorter values, such as 1 or true, would be found everywhere
_LONGEST_LINE = 2**16


@dataclass(frozen=True)
class Container:
    image: str
    engine: str | None = None
    memory: str = "8g"
    mounts: Sequence[str] = ()  # shown read-only, each at its own path

    def program(self) -> str:
        found = self.engine or next(filter(shutil.which, ("docker", "podman")), None)
        if found is None or not shutil.which(found):
            raise UsageError(f"{found or 'docker or podman'} is not installed")
        return found

    def digest(self) -> str:
        """A tag can move; this cannot."""
        engine = self.program()
        try:
            done = subprocess.run(
                [engine, "image", "inspect", "--format", "{{.Id}}", self.image],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=60,
            )
        except subprocess.TimeoutExpired:
            raise UsageError(f"{engine} does not answer") from None
        if done.returncode or not done.stdout.strip():
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise UsageError(
                f"the image cannot be inspected ({said:.200}); try `{engine} pull {self.image}`"
            )
        return done.stdout.decode().strip()

    def prefix(self, name: str, folder: Path, env: Mapping[str, str], program: str) -> list[str]:
        words = [self.program(), "run", "--rm", "--name", name, "--pull", "never"]
        words += ["--network", "none", "--memory", self.memory, "--memory-swap", self.memory]
        words += ["--volume", f"{folder}:{IN_CONTAINER}", "--workdir", IN_CONTAINER]
        for mount in self.mounts:
            words += ["--volume", f"{mount}:{mount}:ro"]
        for variable, value in env.items():
            # A bare name takes the client's value, which keeps it out of process listings.
            words += ["--env", f"{variable}={value}" if _steers_client(variable) else variable]
        return [*words, "--entrypoint", program, self.image]


def _steers_client(variable: str) -> bool:
    return variable.endswith(("PATH", "HOME"))


@dataclass(frozen=True)
class Launcher:
    python: str | None = None
    prefix: Sequence[str] = ()
    container: Container | None = None
    env: Mapping[str, str] = field(default_factory=dict)

    def run_script(
        self,
        script: str,
        folder: Path,
        sink: Callable[[bytes], object],
        *,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Exit:
        """Run a Python script that lies in `folder`. All that it prints goes to `sink`."""
        env = {"PYTHONUNBUFFERED": "1", "ORT_DISABLE_TELEMETRY": "1", **self.env, **(env or {})}
        cleanup = None
        if self.container:
            name = f"pytest-npu-{os.urandom(6).hex()}"
            start = self.container.prefix(name, folder, env, self.python or "python3")
            command = [*start, f"{IN_CONTAINER}/{script}"]
            cleanup = [start[0], "rm", "--force", name]
            env = {
                variable: value for variable, value in env.items() if not _steers_client(variable)
            }
        else:
            # The script is executable, so a prefix may end in an interpreter or not.
            python = [self.python] if self.python else [] if self.prefix else [sys.executable]
            command = [*self.prefix, *python, str(folder / script)]
        return run_command(command, folder, sink, env, self.env, timeout=timeout, cleanup=cleanup)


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


def redacted(text: bytes, secrets: Mapping[str, str]) -> bytes:
    names = {
        spelling: name
        for name, value in secrets.items()
        for line in value.splitlines()
        if len(line) >= SHORTEST_SECRET
        for spelling in (line, repr(line)[1:-1], json.dumps(line)[1:-1])
    }
    for spelling in sorted(names, key=len, reverse=True):
        text = text.replace(os.fsencode(spelling), f"${{{names[spelling]}}}".encode())
    return text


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
