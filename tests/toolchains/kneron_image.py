"""Configures a project for the stand-in of Kneron's toolchain."""

import json
import shutil
from collections import Counter

from tests.project import STAND_INS


class KneronImage:
    """A copy of the stand-in, which plays one release."""

    def __init__(self, project, tag="v0.33.1", **settings):
        self.root = project.root / "workspace"
        shutil.copytree(STAND_INS / "vendors/kneron", self.root, dirs_exist_ok=True)
        (self.root / "version.txt").write_text(f"kneron/toolchain:{tag}\n")
        settings["env"] = {"PYTHONPATH": str(self.root), "OPENBLAS_NUM_THREADS": "1"}
        project.write("npu.yaml", json.dumps({"toolchains": {"kneron": settings}}))

    def set_fault(self, fault):
        (self.root / "fault.txt").write_text(fault)

    def simulations(self):
        """How often each was run so far, as in {"nef fixed": 2}."""
        return Counter((self.root / "simulations.txt").read_text().splitlines())
