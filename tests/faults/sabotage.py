"""A case whose metric misbehaves once, in the middle of measuring `convert`."""

from tests.project import CASE

PASSED = dict.fromkeys(("convert", "quantize", "compile"), "passed")
_HOOK = """\
import os, signal, subprocess, time, psutil

def hang():
    helper = subprocess.Popen(["sleep", "600"])
    with open("pids.partial", "w") as file:
        print(os.getpid(), os.getppid(), helper.pid, file=file)
    os.rename("pids.partial", "pids")

def score(outputs, label):
    if os.path.exists("armed"):
        os.unlink("armed")
        {act}
    return 1.0
"""


def sabotage(project, act):
    project.add_classifier().write("hook.py", _HOOK.format(act=act))
    project.write("armed", "")
    project.write(
        "net.npu.yaml",
        CASE.replace("#y}", "#y, task: classification, metrics: {own: 'hook.py:score'}}"),
    )


def figures(run):
    return {result["id"]: (result["outcome"], result["metrics"]) for result in run.results}
