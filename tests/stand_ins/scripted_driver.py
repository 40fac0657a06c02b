"""A stand-in for a vendor's driver, which misbehaves as its arguments say."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

from pytest_npu.toolchains.driver_kit import serve


def version(call):
    return {"version": "2.0"}


def build(call):
    act = call.arguments.get("act")
    if act == "hang":
        # A daemon: in a session of its own, and with no parent left.
        daemon = "import os, time; os.fork() and os._exit(0); print(os.getpid()); time.sleep(600)"
        start = subprocess.Popen(
            [sys.executable, "-c", daemon], stdout=subprocess.PIPE, start_new_session=True
        )
        Path(call.arguments["pids"]).write_text(f"{os.getpid()} {int(start.stdout.readline())}")
        time.sleep(600)
    if act == "segfault":
        os.write(1, b"\x1b[31mE1234: out of on-chip memory \xff\x1b[0m\nbye\n")
        ctypes.string_at(0)
    if act == "printed-failure":
        print("E1234: out of on-chip memory")
    if act == "flood":
        for _ in range(40):
            print("x" * 2**20)
        raise RuntimeError("after the flood")
    if act == "leak":
        print("the key is", os.environ["LICENCE_KEY"])
        raise RuntimeError(f"bad key {os.environ['LICENCE_KEY']}")
    if act == "exit-0":
        os._exit(0)
    Path("out").write_text("built")


serve({"version": version, "build": build})
