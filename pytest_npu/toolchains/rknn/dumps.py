"""Reads one side, `golden` or `simulator`, of the snapshot that `accuracy_analysis` writes."""

import re
from pathlib import Path

from pytest_npu.data.folders import files_under
from pytest_npu.devices.dump_files import Dump, file_name, read_bytes
from pytest_npu.devices.recording import npy_layers
from pytest_npu.tensors import Traced

_REPORT = "error_analysis.txt"  # has a row for each tensor, in execution order


def find_dump(folder: Path) -> Dump | None:
    arrays = folder if folder.resolve().name == "npy" else folder / "npy"
    report = arrays.resolve().parent.parent / _REPORT
    if not (arrays.is_dir() and report.is_file()):
        return None
    rows = re.findall(r"^\[\w+\] +(\S+)", read_bytes(report).decode(errors="replace"), re.MULTILINE)
    order = {name: index for index, name in enumerate(dict.fromkeys(map(file_name, rows)))}
    files = [file for file in files_under(arrays) if file.suffix == ".npy"]
    if not any(file_name(file.stem) in order for file in files):
        return None

    def read() -> list[Traced]:
        layers = npy_layers(arrays, files)
        return sorted(layers, key=lambda layer: order.get(file_name(layer.name), len(order)))

    return Dump(read, files, order_from=_REPORT)
