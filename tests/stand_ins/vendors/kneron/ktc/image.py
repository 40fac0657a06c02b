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
    """The real console is not all UTF-8."""
    sys.stdout.flush()
    os.write(1, text.encode() + b"\n\xe2\x9c \xff\xfe\n")


def announce_failure(step, *details):
    say("\n".join([f'Failure for model "input/input" when running "{step}"', *details]))
    say("=== report on flow status ===\ninput  x")


def segfault():
    os.kill(os.getpid(), signal.SIGSEGV)


def misbehave(step):
    if f"{step} aborts" == FAULT:
        say("Assertion weight_radix_vect.size() == (size_t)o_c failed")
        os.abort()
    if f"{step} segfaults" == FAULT:
        say("running dynasty")
        segfault()
    if f"{step} hangs" == FAULT:
        say("hanging")
        time.sleep(600)
    if f"{step} exits" == FAULT:
        sys.exit(0)
