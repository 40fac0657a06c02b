"""Sets up a stand-in for one SoC's tidl_tools. site/tidl_stand_in lists its sources."""

import json
import sys
from pathlib import Path

SITE = Path(__file__).with_name("site")
# DEVICE_NAME and MSMCSIZE_KB. [Processor-SDK-TDA, import/device_configs/]
DEVICES = {
    "am68pa": (0, 7968),
    "am68a": (1, 3872),
    "am69a": (1, 3072),
    "am67a": (4, 2048),
    "am62a": (4, 1024),
    "tda54": (4, 24576),
}
# The first release with each onnxruntime wheel. [TOOLS setup.sh, by tag; RUNNER tools/]
WHEELS = {(0,): "1.7.0", (9, 1): "1.14.0", (10, 1): "1.15.0", (11, 2, 16): "1.23.0"}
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
        # [RUNNER tools/tidl_tools_package/download.py]
        (self.folder / "version.yaml").write_text(
            f"release_id: '{release}'\ntarget_device: {soc.upper()}\n"
        )
        (self.folder / "device_config.cfg").write_text(
            "MSMCSIZE_KB            = {1}\nDEVICE_NAME            = {0}\n".format(*DEVICES[soc])
        )
        numbers = tuple(int(part) for part in release.split("_"))
        self.wheel = WHEELS[max(first for first in WHEELS if first <= numbers)]
        self.soc, self.release = soc, ".".join(map(str, numbers))
        state = {"soc": soc, "release": numbers, **behaviour}
        (self.folder / "libtidl_onnxrt_EP.so").write_text(json.dumps(state))
        programs = {"tidl_model_import.out": "importer", "PC_dsp_test_dl_algo.out": "test_bench"}
        for name, function in programs.items():
            text = PROGRAM.format(python=self.python, site=str(SITE), function=function)
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o755)
        for name in ("ti_cnnperfsim.out", "tidl_model_import_tflite.so"):
            (self.folder / name).touch()

    def settings(self, **more):
        """Its entry in npu.yaml."""
        env = {"PYTHONPATH": str(SITE), "OPENBLAS_NUM_THREADS": "1", "STAND_IN_WHEEL": self.wheel}
        return {"python": self.python, "env": env, "tools": str(self.folder), **more}

    def configure(self, project, **more):
        project.write("npu.yaml", json.dumps({"toolchains": {"tidl": self.settings(**more)}}))
        return self

    def calls(self, kind=None):
        """The options with which it was started, each time."""
        log = self.folder / "calls.jsonl"
        lines = log.read_text().splitlines() if log.exists() else []
        return [options for called, options in map(json.loads, lines) if kind in (None, called)]
