"""Which release the stand-in plays, and what goes wrong in it. Files beside the package say."""

import os
import re
import signal
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "version.txt").read_text().strip()
MINOR = int(re.search(r":v0\.(\d+)", REFERENCE)[1])
FAULT = (ROOT / "fault.txt").read_text().strip() if (ROOT / "fault.txt").exists() else None


def say(text):
    """[users] The real console is not all UTF-8."""
    sys.stdout.flush()
    os.write(1, text.encode() + b"\n\xe2\x9c \xff\xfe\n")


def announce_failure(step, *details):
    """[v0.23 log]"""
    say("\n".join([f' Failure for model "input/input" when running "{step}"', *details]))
    say("=            report on flow status        =\ninput    input       x")


def announce_success(platform):
    """[v0.23 log] has the table. [v0.33 notes] has its labels with their platform."""
    say(' Success for model "input/input" when running "general/Success"')
    say("=            report on flow status        =")
    say("gen_nef  FPS  batch compiler  compiler frontend  compiler_cfg  cpu_node  Success")
    for step in ("compiler frontend", "compiler_cfg", "compiler"):
        say(f"kdp{platform}/{step}: \N{CHECK MARK}")


def note_simulation(kind, data_type):
    with (ROOT / "simulations.txt").open("a") as file:
        print(kind, data_type, file=file)
    slow = re.fullmatch(r"a simulation takes (.+) s", FAULT or "")  # [v0.33 notes] a NEF's, 204 s
    if slow:
        time.sleep(float(slow[1]))


def segfault():
    os.kill(os.getpid(), signal.SIGSEGV)


def misbehave(step):
    """[users] The assertion, the segmentation fault and the exit have each been seen."""
    if f"{step} aborts" == FAULT:
        say("Assertion weight_radix_vect.size() == (size_t)o_c failed")
        os.abort()
    if f"{step} segfaults" == FAULT:
        say("running dynasty")
        segfault()
    if f"{step} hangs" == FAULT:
        say("hanging")
        time.sleep(600)
    while f"{step} only prints" == FAULT:
        say("still working")
        time.sleep(0.05)
    if f"{step} exits" == FAULT:
        sys.exit(0)
