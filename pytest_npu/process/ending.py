"""How a process ended, and how to make sure that all it started has ended too."""

import contextlib
import json
import os
import signal
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

CLEANUP_VARIABLE = "PYTEST_NPU_CLEANUP"
CLEANUP_FILE = "cleanup.json"
_CLEANUP_SECONDS = 60


@dataclass(frozen=True)
class Exit:
    status: int  # negative: the signal that ended the process
    timed_out: bool = False
    past_deadline: bool = False  # the limit on its total time stopped it, not a lack of progress

    def describe(self) -> str:
        if self.status >= 0:
            return f"exited with status {self.status}"
        try:
            name = signal.Signals(-self.status).name
        except ValueError:
            return f"was killed by signal {-self.status}"
        return f"was killed by {name} ({signal.strsignal(-self.status)})"


def kill_descendants(pid: int) -> None:
    """Also those that left its process group.

    Not by psutil, whose mere presence changes what `-n auto` means in a user's project.
    """
    children = defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            parent = (folder / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(folder.name))
    doomed = children.pop(pid, [])
    for each in doomed:
        doomed += children.pop(each, [])
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(each, signal.SIGKILL)


def run_if_killed(command: list[str] | None) -> None:
    """Leave a command with our supervisor, for what no signal reaches: a container, say."""
    if name := os.environ.get(CLEANUP_VARIABLE):
        if command:
            Path(name).write_text(json.dumps(command))
        else:
            Path(name).unlink(missing_ok=True)


def clean_up_after(job_folder: Path) -> None:
    with contextlib.suppress(OSError, ValueError):
        clean_up(json.loads((job_folder / CLEANUP_FILE).read_bytes()))


def clean_up(command: list[str]) -> None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_CLEANUP_SECONDS
        )
