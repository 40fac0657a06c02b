"""Sets up a stand-in for one SoC's tidl_tools. It follows TI's documents, not TI's code."""

import json
import sys
from pathlib import Path

SITE = Path(__file__).with_name("site")
DEVICES = {"am68pa": 0, "am68a": 1, "am69a": 1, "am67a": 4, "am62a": 4}
PROGRAM = """\
#!{python}
import sys
sys.path.insert(0, {site!r})
from tidl_stand_in import programs
programs.{function}(sys.argv[1:])
"""


class Tools:
    """`fault` strikes where its options hold: ("segfault", {"tensor_bits": "16"})."""

    def __init__(self, folder, soc="am68pa", release="11_00_06_00", python=None, **behaviour):
        self.folder, self.python = Path(folder), python or sys.executable
        self.folder.mkdir(parents=True)
        (self.folder / "versions.txt").write_text(f"SOC: {soc.upper()}\nRELEASE: {release}\n")
        (self.folder / "device_config.cfg").write_text(f"DEVICE_NAME = {DEVICES[soc]}\n")
        state = {"soc": soc, "release": [int(part) for part in release.split("_")], **behaviour}
        (self.folder / "libtidl_onnxrt_EP.so").write_text(json.dumps(state))
        programs = {"tidl_model_import.out": "importer", "PC_dsp_test_dl_algo.out": "test_bench"}
        for name, function in programs.items():
            text = PROGRAM.format(python=self.python, site=str(SITE), function=function)
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o755)
        (self.folder / "ti_cnnperfsim.out").touch()

    def settings(self, **more):
        """Its entry in npu.yaml."""
        env = {"PYTHONPATH": str(SITE), "OPENBLAS_NUM_THREADS": "1"}
        return {"python": self.python, "env": env, "tools": str(self.folder), **more}

    def configure(self, project, **more):
        project.write("npu.yaml", json.dumps({"toolchains": {"tidl": self.settings(**more)}}))
        return self

    def calls(self, kind=None):
        """The options with which it was started, each time."""
        log = self.folder / "calls.jsonl"
        lines = log.read_text().splitlines() if log.exists() else []
        return [options for called, options in map(json.loads, lines) if kind in (None, called)]
