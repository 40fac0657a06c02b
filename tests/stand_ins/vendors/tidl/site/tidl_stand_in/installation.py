"""The tools folder that is in use, and the faults that it was told to have."""

import ctypes
import json
import os
import re
import sys
import time
from pathlib import Path

LINES = {
    "vx-error": "  0.1s:  VX_ZONE_ERROR:[ownContextSendCmd:822] Command ack message returned -1",
    "uncalibrated": "Couldn't open inData file: x, Skipping Range Collection for Quantization",
    "msmc": "WARNING: [TIDL_E_DATAFLOW_INFO_NULL] ti_cnnperfsim.out fails to allocate memory "
    "in MSMC. Please look into perfsim log.",
}


def fail(message):
    """As native code does: past Python's exceptions."""
    os.write(1, f"\x1b[31m[TIDL Import] ERROR: {message}\x1b[0m\n".encode())
    os._exit(1)


def check_unquoted(*paths):
    for path in paths:
        if re.search(r"[\s;&$'\"()]", str(path)):
            fail(f"Failed to run calibration pass: sh: {str(path).split()[0]}: not found")


class Installation:
    def __init__(self, kind, options):
        # The loader's path counts as it was when the process started.
        started = Path("/proc/self/environ").read_bytes().split(b"\0")
        path = next((os.fsdecode(e[16:]) for e in started if e[:16] == b"LD_LIBRARY_PATH="), "")
        libraries = [Path(folder, "libtidl_onnxrt_EP.so") for folder in path.split(":") if folder]
        library = next((library for library in libraries if library.exists()), None)
        if library is None:
            fail("libtidl_onnxrt_EP.so: cannot open shared object file: No such file or directory")
        self.state = json.loads(library.read_text())
        self.soc, self.release = self.state["soc"], tuple(self.state["release"])
        self.kind, self.options = kind, options
        self.calls = library.with_name("calls.jsonl")
        with self.calls.open("a") as log:
            log.write(json.dumps([kind, options]) + "\n")
        print(" 0.0s:  VX_ZONE_ERROR:Enabled\n 0.0s: Globally Enabled VX_ZONE_ERROR", flush=True)

    def has(self, name):
        fault, where = self.state.get("fault") or (None, {})
        return fault == name and where.items() <= {"call": self.kind, **self.options}.items()

    def strike(self):
        for name, line in LINES.items():
            if self.has(name):
                print(line, flush=True)
        if self.has("segfault"):
            os.write(1, b"\xff\xfe\x80 ** 2 WARNINGS 0 ERRORS **\n")
            os.write(1, b"Calling ialg.algInit failed with status = -1121\n")
            ctypes.string_at(0)
        if self.has("abort"):
            abort()
        if self.has("exit"):
            fail("Memory planning failed with return code -1")
        if self.has("hang"):
            print("hanging", flush=True)
            time.sleep(600)


def abort():
    sys.stderr.write("terminate called after throwing an instance of 'std::exception'\n")
    sys.stderr.flush()
    os.abort()
