"""A stand-in for a board: the builtin reference kernels behind the board protocol."""

import json
import sys
from pathlib import Path

import numpy as np

from pytest_npu.fixedpoint import binary
from pytest_npu.fixedpoint.reference import Reference

folder = Path(sys.argv[-1])
request = json.loads((folder / "request.json").read_text())
program = binary.load(folder / request["artifact"], request["target"])
for sample in map(str, range(request["samples"])):
    inputs = {p["name"]: np.load(folder / "inputs" / sample / p["file"]) for p in request["inputs"]}
    tensors = Reference(program).run(inputs)
    for port in request["outputs"]:
        np.save(folder / "outputs" / sample / port["file"], tensors[program.outputs[port["name"]]])
