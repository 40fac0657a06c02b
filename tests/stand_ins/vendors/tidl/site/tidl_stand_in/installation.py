"""The tools folder that is in use, and the faults that it was told to have."""

import ctypes
import json
import os
import re
import sys
import time
from pathlib import Path

LINES = {
    # [TOOLS, issue 101]
    "vx-error": "  0.1s:  VX_ZONE_ERROR:[ownContextSendCmd:822] Command ack message returned -1",
    # [IMP tidl_import_core.cpp]
    "uncalibrated": "Couldn't open inData file: x, Skipping Range Collection for Quantization",
    "no-stats-tool": "Couldn't open tidlStatsTool file: PC_dsp_test_dl_algo.out",
    "no-plan-file": "[TIDL Import]  ERROR: Could not open model_tidl_net/perfSimInfo.bin",
    "bad-stats": "[TIDL Import]  WARNING: Layer 3: Invalid tensor stats: inData[0].min/"
    "maxTensorValue is inf or inData[0].tensorScale is close to zero.",
    # [IMP tidl_import_common_model_check.cpp]
    "no-plan": "*     Network compiler returned with error or didn't executed      *",
    # [edgeai-benchmark, issue 3]
    "msmc": "WARNING: [TIDL_E_DATAFLOW_INFO_NULL] ti_cnnperfsim.out fails to allocate memory "
    "in MSMC. Please look into perfsim log.",
    # [SDK arm-tidl/common/tidl_runtimes_infer_common.cpp]
    "all-on-arm": "******** WARNING ******* : Could not open allowedNode.txt for reading... "
    "Entire model will run on ARM without any delegation to TIDL !",
}
_AFTER_CALIBRATION = ("msmc", "no-plan", "no-plan-file", "bad-stats")


def fail(message):
    """Ends the process, past Python's exceptions. [IMP tidl_import_diag.h]"""
    os.write(1, f"\x1b[31m[TIDL Import] ERROR: {message}\x1b[0m\n".encode())
    os._exit(1)


def check_shell_paths(*paths):
    """Links are resolved, and the result goes unquoted into commands of 500 bytes.

    [IMP tidl_import_core.cpp]
    """
    for path in [*paths, *(Path(given).resolve() for given in paths)]:
        if re.search(r"[\s;&$'\"()]", str(path)) or len(str(path)) > 240:
            fail(f"Failed to run calibration pass: sh: {str(path).split()[0]}: not found")


class Installation:
    def __init__(self, kind, options):
        # The loader's path counts as it was when the process started. [TOOLS docs/debugging.md]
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
        # Harmless, at every start. [TOOLS test/tidl_unit/test_tidl_unit.py]
        print(" 0.0s:  VX_ZONE_ERROR:Enabled\n 0.0s: Globally Enabled VX_ZONE_ERROR", flush=True)

    def has(self, name):
        fault, where = self.state.get("fault") or (None, {})
        return fault == name and where.items() <= {"call": self.kind, **self.options}.items()

    def calibrate(self, bits):
        if bits < 32 and self.release < (10,):  # [LOG]; 11.2 does not print it
            print("~~~~~Running TIDL in PC emulation mode to collect Activations range", flush=True)
        for name in filter(self.has, _AFTER_CALIBRATION):
            print(LINES[name], flush=True)

    def strike(self):
        """The faults at its start. The crashes are those of threads in TI's E2E forum."""
        for name, line in LINES.items():
            if self.has(name) and name not in _AFTER_CALIBRATION:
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
