"""A user's project in a folder of its own, driven through the real commands."""

import atexit
import json
import os
import subprocess
import sys
from contextlib import chdir
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from textwrap import dedent

import numpy as np
import onnx

from pytest_npu.pipeline.job_runner import CHILD_MODULE
from pytest_npu.pipeline.session import Session
from pytest_npu.process import ForkServer
from pytest_npu.report.failure import failure_text
from tests import tiny_model

STAND_INS = Path(__file__).parent / "stand_ins"
PATIENCE = 1200  # seconds; it ends what hangs, and is no demand on speed

CASE = """\
model: model.onnx
calibration: {data: calibration.npy}
evaluation: {data: test.npz#x, labels: test.npz#y}
"""


@cache
def warm_children():
    children = ForkServer(CHILD_MODULE)
    atexit.register(children.close)
    return children


@dataclass
class Run:
    status: int
    output: str  # stdout and stderr
    record: dict | None  # what --npu-json wrote

    @property
    def results(self):
        return self.record["results"]

    def result(self, stage, **where):
        """The one result of this stage whose fields have these values."""
        wanted = {"stage": stage, **where}.items()
        found = [result for result in self.results if wanted <= result.items()]
        assert len(found) == 1, f"{len(found)} results for {dict(wanted)}:\n{self.output}"
        return found[0]

    def outcomes(self, **where):
        return {r["stage"]: r["outcome"] for r in self.results if where.items() <= r.items()}

    def messages(self, stage, **where):
        return "\n".join(finding["message"] for finding in self.result(stage, **where)["findings"])

    def codes(self, stage, **where):
        return {finding["code"] for finding in self.result(stage, **where)["findings"]}


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.env = {}
        self.write("pytest.ini", "[pytest]\n")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
        return path

    def add_classifier(self):
        """The files that CASE names."""
        onnx.save(tiny_model.classifier(), self.root / "model.onnx")
        np.save(self.root / "calibration.npy", tiny_model.samples(30, seed=1)[0])
        x, y = tiny_model.samples(60, seed=2)
        np.savez(self.root / "test.npz", x=x, y=y)
        return self

    def add_case(self, more="", name="net"):
        """A case on the tiny classifier. `more` starts on line 4."""
        if not (self.root / "model.onnx").exists():
            self.add_classifier()
        return self.write(f"{name}.npu.yaml", CASE + dedent(more))

    def use_stand_ins(self):
        """Makes the toolchains in tests/stand_ins known, through their entry points."""
        return self.add_to_python_path(STAND_INS)

    def add_to_python_path(self, folder):
        paths = [str(folder), *filter(None, [self.environment().get("PYTHONPATH")])]
        self.env["PYTHONPATH"] = os.pathsep.join(paths)
        return self

    def pytest(self, *arguments):
        record = self.root / "results.json"
        run = self.call("pytest", f"--npu-json={record}", *arguments)
        run.record = json.loads(record.read_text()) if record.exists() else None
        return run

    def session(self, targets="", toolchains=(), **options):
        """Its child processes start from a server that is already running."""
        names = targets.split(",") if targets else ()
        return Session(
            self.root, targets=names, toolchains=toolchains, server=warm_children(), **options
        )

    def run_cells(self, targets, toolchains=(), cases="*", stages=None, **matrix_options):
        """As `pytest` would, but within this process, which saves seconds of start-up.

        `env` does not apply; give a toolchain's variables in npu.yaml.
        """
        with chdir(self.root), self.session(targets, toolchains, **matrix_options) as session:
            results = [
                session.run(cell, stage, explain=PATIENCE)
                for path in sorted(self.root.glob(f"{cases}.npu.yaml"))
                for cell in session.cells(path)
                for stage in cell.stages
                if stage in (stages or cell.stages)
            ]
        red = [result for result in results if result.outcome == "failed"]
        output = "\n\n".join(failure_text(result) for result in red)
        return Run(int(bool(red)), output, {"results": [r.model_dump() for r in results]})

    def cli(self, *arguments):
        return self.call("pytest_npu", *arguments)

    def environment(self):
        ours = ("PYTEST_", "PYTHONDONTWRITEBYTECODE")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        inherited.pop("CI", None)  # it changes what pytest and the plugin print
        return inherited | {"COLUMNS": "200"} | self.env

    def call(self, module, *arguments):
        done = subprocess.run(
            [sys.executable, "-P", "-m", module, *map(str, arguments)],
            cwd=self.root,
            env=self.environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=PATIENCE,
        )
        return Run(done.returncode, done.stdout, None)
