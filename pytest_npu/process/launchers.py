"""Starts a vendor's software: in another interpreter, in a container, or behind a prefix."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_npu.errors import UsageError
from pytest_npu.process.commands import run_command
from pytest_npu.process.ending import Exit

IN_CONTAINER = "/npu"


@dataclass(frozen=True)
class Container:
    image: str
    engine: str | None = None
    memory: str = "8g"
    mounts: Sequence[str] = ()  # read-only, each at the same path as on the host

    def program(self) -> str:
        engine = self.engine or next(filter(shutil.which, ("docker", "podman")), None)
        if engine is None or not shutil.which(engine):
            raise UsageError(f"{engine or 'docker or podman'} is not installed")
        return engine

    def digest(self) -> str:
        """The ID of the image. Unlike its tag, it changes whenever the image does."""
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
        # The default of 64 MB is too small for TIDL. What is used counts towards the memory limit.
        words += ["--shm-size", self.memory]
        # Under SELinux, `z` relabels our own folder. A user's folders must keep their labels.
        words += ["--volume", f"{folder}:{IN_CONTAINER}:z", "--workdir", IN_CONTAINER]
        if self.mounts:
            words += ["--security-opt", "label=disable"]
        for mount in self.mounts:
            words += ["--volume", f"{mount}:{mount}:ro"]
        for variable, value in env.items():
            # A bare name takes the client's value, which keeps it out of process listings.
            words += ["--env", f"{variable}={value}" if _affects_client(variable) else variable]
        return [*words, "--entrypoint", program, self.image]


def _affects_client(variable: str) -> bool:
    """Would it change how the engine's own command runs, if it were set for that command?"""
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
        results: Iterable[Path] = (),
    ) -> Exit:
        """Runs a Python script that is in `folder`. `run_command` explains `sink` and `results`."""
        env = {"PYTHONUNBUFFERED": "1", "ORT_DISABLE_TELEMETRY": "1", **self.env, **(env or {})}
        cleanup = None
        if self.container:
            name = f"pytest-npu-{os.urandom(6).hex()}"
            start = self.container.prefix(name, folder, env, self.python or "python3")
            command = [*start, f"{IN_CONTAINER}/{script}"]
            cleanup = [start[0], "rm", "--force", name]
            env = {
                variable: value for variable, value in env.items() if not _affects_client(variable)
            }
        else:
            # The script is executable, so a prefix may end in an interpreter or not.
            python = [self.python] if self.python else [] if self.prefix else [sys.executable]
            command = [*self.prefix, *python, str(folder / script)]
        return run_command(
            command, folder, sink, env, self.env, timeout=timeout, cleanup=cleanup, results=results
        )
