"""A stand-in toolchain and a stand-in board: `builtin`, with the fault that the plan names.

The plan is a file and not a setting, so that the stages before the fault stay in the cache.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from planted.faults import FAULTS, IN_FILES, STAGES
from planted.in_chips import Chip
from pytest_npu.devices.dump_files import saved_names
from pytest_npu.fixedpoint import binary
from pytest_npu.toolchains.builtin import Builtin
from pytest_npu.toolchains.builtin.executors import ReferenceRun, traced_layers
from pytest_npu.toolchains.contract import Executor, Outputs

PLAN = "plan.json"
DAMAGED = "damaged.json"  # beside an artifact: the layers that the fault was planted in


class Plan:
    """With `end_to_end`, `quantize` runs as the faulty binary or board, for the usual checks."""

    def __init__(self, root):
        plan = json.loads((root / PLAN).read_text())
        self.fault, self.seed = FAULTS.get(plan["fault"]), plan["seed"]
        self.place = self.fault and self.fault.place
        self.end_to_end = plan["end_to_end"]

    def acts_at(self, stage):
        if self.place in (None, *IN_FILES):
            return False
        return stage == ("quantize" if self.end_to_end else STAGES[self.place])

    def plant(self, victim, *seeds):
        return self.fault.plant(victim, self.fault.rng(self.seed, *seeds)) or []


class Planted(Builtin):
    note = "a stand-in"

    def emulates(self, target):
        return True

    def options(self, stage, request):
        plan, options = Plan(self.root), super().options(stage, request)
        if plan.acts_at(stage):
            options |= {"fault": plan.fault.name, "seed": plan.seed}
        return options

    def build(self, stage, job):
        plan = Plan(self.root)
        if not plan.acts_at(stage):
            return super().build(stage, job)
        if plan.place == "calibrate":
            samples = job.calibration
            job = replace(
                job,
                calibration=lambda: map(plan.fault.plant, samples()),
                once=lambda key, compute: compute(),
            )
        build = super().build(stage, job)
        path, damaged = job.folder / build.artifact, []
        if plan.place == "convert":
            model = onnx.load(path)
            damaged = plan.plant(model)
            onnx.save(model, path)
        elif plan.place != "calibrate":
            chip = Chip(binary.load(path, job.request.target.name))
            damaged = plan.plant(chip)
            if plan.place == "quantize":
                path.write_bytes(binary.serialize(chip.program))
        (job.folder / DAMAGED).write_text(json.dumps(damaged))
        return build.model_copy(update={"behaviour": None})

    def executor(self, stage, job):
        plan = Plan(self.root)
        if not plan.acts_at(stage) or STAGES[plan.place] in ("convert", "quantize"):
            return super().executor(stage, job)
        chip = Chip(binary.load(job.artifacts[stage], job.request.target.name))
        plan.plant(chip)
        return EndToEndRun(chip) if plan.end_to_end else BinaryRun(chip)


class BinaryRun(ReferenceRun):
    def __init__(self, chip):
        self._program, self._reference, self._last = chip.program, chip, None


class EndToEndRun(Executor):
    def __init__(self, chip):
        self._chip = chip

    def run(self, samples):
        return (Outputs(self._chip.outputs(sample)) for sample in samples)


def run_board(folder):
    request, plan = json.loads((folder / "request.json").read_text()), Plan(Path.cwd())
    chip = Chip(binary.load(folder / request["artifact"], request["target"]))
    repeated = folder / "repeated"
    if plan.acts_at("device"):
        # Only an intermittent fault draws other random numbers when the run is repeated.
        is_new_draw = repeated.exists() and plan.fault.name == "board-intermittent"
        plan.plant(chip, *([1] if is_new_draw else []))
    repeated.touch()
    for sample in map(str, range(request["samples"])):
        given = folder / "inputs" / sample
        inputs = {port["name"]: np.load(given / port["file"]) for port in request["inputs"]}
        arrays = chip.outputs(inputs)
        if plan.place == "board-dumps":
            layers = traced_layers(chip.program, chip.run(inputs))
            arrays = {layer.name: layer.codes.astype(np.int16) for layer in layers} | arrays
        for name, file in saved_names(list(arrays)).items():
            np.save(folder / "outputs" / sample / f"{file}.npy", arrays[name])


if __name__ == "__main__":
    run_board(Path(sys.argv[-1]))
