import os
import pty
import subprocess
import sys
from contextlib import suppress

SLOW = """\
import time, numpy
def samples():
    time.sleep(3)
    return numpy.load("calibration.npy")
"""


def test_a_long_stage_shows_on_a_terminal_and_not_in_a_log(project):
    project.add_classifier().write("slow.py", SLOW)
    project.write("net.npu.yaml", "model: model.onnx\nevaluation: slow.py:samples\n")
    command = [sys.executable, "-m", "pytest", "--npu-target=630", "-mconvert"]
    options = {"cwd": project.root, "env": project.environment() | {"TERM": "xterm"}}
    reader, writer = pty.openpty()
    with (
        subprocess.Popen(command, stdout=writer, **options) as on_terminal,
        subprocess.Popen(command, stdout=subprocess.PIPE, **options) as logged,
    ):
        os.close(writer)
        shown, log = b"", logged.stdout.read()
        with suppress(OSError):  # a terminal's end of file
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    assert (on_terminal.returncode, logged.returncode) == (0, 0)
    assert b"net kl630-builtin-default convert 3 s" in shown
    assert b"\x1b" not in log
