import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

from tests.process.watching import soon

# The stage lasts until the test lets it go, so no machine is too fast or too slow.
HELD = """\
import pathlib, time, numpy
def samples():
    pathlib.Path("entered").touch()
    deadline = time.monotonic() + 120
    while not pathlib.Path("released").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return numpy.load("calibration.npy")
"""
STATUS = re.compile(rb"net kl630-builtin-default convert \d+ s")


def test_a_long_stage_shows_on_a_terminal_and_not_in_a_log(project):
    project.add_classifier().write("held.py", HELD)
    project.write("net.npu.yaml", "model: model.onnx\nevaluation: held.py:samples\n")
    command = [sys.executable, "-m", "pytest", "--npu-target=630", "-mconvert", "--npu-no-cache"]
    options = {"cwd": project.root, "env": project.environment() | {"TERM": "xterm"}}
    shown = b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as logged:
        # This one enters its stage first, and so is held for longer than the one that shows it.
        assert soon((project.root / "entered").exists)
        reader, writer = pty.openpty()
        with subprocess.Popen(command, stdout=writer, **options) as on_terminal:
            os.close(writer)
            with suppress(OSError):  # a terminal's end of file
                while chunk := os.read(reader, 4096):
                    if STATUS.search(shown := shown + chunk):
                        project.write("released", "")
        os.close(reader)
        log = logged.stdout.read()
    assert (on_terminal.returncode, logged.returncode) == (0, 0)
    assert STATUS.search(shown)
    assert b"\x1b" not in log
    assert not STATUS.search(log)
