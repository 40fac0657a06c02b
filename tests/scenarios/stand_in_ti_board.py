"""A stand-in for a TI board, which runs what the stand-in for TIDL built.

Before release 8.2 its 3×3 AveragePool of stride 2 and no padding reads the wrong windows.
Usage: stand_in_ti_board.py RELEASE REQUEST_FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

sys.path.insert(0, str(Path(__file__).parents[1] / "stand_ins/vendors/tidl/site"))
from tidl_stand_in.network import Network

AFFECTED = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 0, 0, 0]}


def network_in(artifact, release):
    """With `release` None, as the emulator runs it."""
    network = Network.load(min(Path(artifact).glob("*_tidl_net.bin")))
    model = onnx.load_from_string(network.model)
    for node in model.graph.node if release and release < (8, 2) else ():
        found = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "AveragePool" and found == AFFECTED:
            pads = next(each for each in node.attribute if each.name == "pads")
            pads.ints[:] = [1, 1, 0, 0]
            next(each for each in node.attribute if each.name == "kernel_shape").ints[:] = [4, 4]
    network.model = model.SerializeToString()
    return network


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    request = json.loads((folder / "request.json").read_text())
    board = network_in(folder / request["artifact"], tuple(map(int, sys.argv[1].split("."))))
    for sample in map(str, range(request["samples"])):
        inputs = folder / "inputs" / sample
        found = board.run(
            {each["name"]: np.load(inputs / each["file"]) for each in request["inputs"]}
        )
        for each in request["outputs"]:
            np.save(folder / "outputs" / sample / each["file"], found[each["name"]])
