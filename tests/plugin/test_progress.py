import os
import pty
import re
import subprocess
import sys
from contextlib import contextmanager, suppress

from tests.process.watching import soon

# The stage lasts until the test lets it go, so no machine is too fast or too slow.
HELD = """\
import os, pathlib, time, numpy
def samples():
    pathlib.Path(os.environ["ENTERED"]).touch()
    deadline = time.monotonic() + 120
    while not pathlib.Path("released").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return numpy.load("calibration.npy")
"""
STATUS = re.compile(rb"net kl630-builtin-default convert \d+ s")


@contextmanager
def held(project, name, channel, **variables):
    """Yields what a run has printed so far, each time that it prints."""

    def printed():
        text = b""
        with suppress(OSError):  # a terminal's end of file
            while chunk := os.read(reader, 4096):
                yield (text := text + chunk)

    reader, writer = channel()
    command = [sys.executable, "-m", "pytest", "--npu-target=630", "-mconvert", "--npu-no-cache"]
    environment = project.environment() | {"TERM": "xterm", "ENTERED": name} | variables
    with subprocess.Popen(command, stdout=writer, cwd=project.root, env=environment) as run:
        os.close(writer)
        assert soon((project.root / name).exists)
        yield printed()
    os.close(reader)
    assert run.returncode == 0


def test_a_long_stage_shows_on_a_terminal_and_not_in_a_log(project):
    project.add_classifier().write("held.py", HELD)
    project.write("net.npu.yaml", "model: model.onnx\nevaluation: held.py:samples\n")
    # The quiet ones enter the stage first, and so are held for longer than the one that shows it.
    with (
        held(project, "log", os.pipe) as logged,
        held(project, "ci", pty.openpty, CI="true") as in_ci,
        held(project, "terminal", pty.openpty) as on_terminal,
    ):
        for shown in on_terminal:
            if STATUS.search(shown):
                project.write("released", "")
        (*_, log), (*_, ci_log) = logged, in_ci
    assert STATUS.search(shown)
    assert b"\x1b" not in log
    assert not STATUS.search(log + ci_log)
