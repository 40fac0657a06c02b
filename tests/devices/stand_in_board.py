"""A stand-in for a board: the builtin reference kernels behind the board protocol.

FAULT in the environment says what goes wrong.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

from pytest_npu.fixedpoint import binary
from pytest_npu.fixedpoint.reference import Reference

folder, fault = Path(sys.argv[-1]), os.environ.get("FAULT")
request = json.loads((folder / "request.json").read_text())
program = binary.load(folder / request["artifact"], request["target"])
with Path("runs.txt").open("a") as runs:
    is_first = not runs.tell()
    print("run", file=runs)
if fault == "hang":
    time.sleep(600)
for index in range(request["samples"] - (fault == "stops-early")):
    inputs = {
        port["name"]: np.load(folder / "inputs" / str(index) / port["file"])
        for port in request["inputs"]
    }
    tensors = Reference(program).run(inputs)
    for port in request["outputs"]:
        codes = tensors[program.outputs[port["name"]]].astype(np.int16)
        codes += 3 * (fault == "flaky" and not is_first and index == 1)
        np.save(folder / "outputs" / str(index) / port["file"], codes)
