"""The jobs of `repro`. None of them is cached."""

import os
from pathlib import Path
from typing import Any

from pytest_npu.pipeline.job import ChildJob, Workspace
from pytest_npu.pipeline.jobs import ExecutionJob, ModelFile, RecordingEntry, Samples
from pytest_npu.results import Mismatch, Record
from pytest_npu.tools.repro.outline import Outline, Part


class Cut(Record):
    """The keys of a case for a part that has been written out."""

    model: str | dict[str, Any]
    calibration: dict[str, Any] | None = None
    evaluation: dict[str, Any]


class BoardLayer(Record):
    outline: Outline
    part: Part
    cut: Cut
    mismatch: Mismatch
    inputs_are_codes: bool


class ReadOutline(ChildJob[Outline]):
    activity = "reading the model's graph"
    model: ModelFile

    def run(self, workspace: Workspace) -> Outline:
        from pytest_npu.pipeline.jobs.opening import model_path, open_source
        from pytest_npu.tools.repro.cutting import cutter_for

        return cutter_for(open_source(self.model), model_path(self.model.scan)).outline


class CutPart(ChildJob[Cut]):
    activity = "cutting a part out of the model"
    evaluation: Samples
    calibration: Samples | None
    part: Part
    samples: int
    folder: Path

    def run(self, workspace: Workspace) -> Cut:
        from pytest_npu.tools.repro.cutting import cut_part

        return cut_part(self, workspace)


class SaveSourceOutputs(ChildJob[None]):
    activity = "running the source model"
    evaluation: Samples

    def run(self, workspace: Workspace) -> None:
        from pytest_npu.tools.repro.executions import save_source_outputs

        save_source_outputs(self, workspace)


class SaveOutputs(ExecutionJob[None]):
    on_board: bool

    def run(self, workspace: Workspace) -> None:
        from pytest_npu.tools.repro.executions import save_outputs

        save_outputs(self, workspace)


class CutRecordedLayer(ExecutionJob[BoardLayer]):
    activity = "reading the recording"
    samples: int
    recording: RecordingEntry
    tensor: str | None
    folder: Path

    def run(self, workspace: Workspace) -> BoardLayer:
        from pytest_npu.tools.repro.executions import from_recording

        return from_recording(self, workspace)


class CutDumpedLayer(ChildJob[BoardLayer | None]):
    activity = "reading the dumps"
    working_folder: Path
    emulator: Path
    board: Path
    model: Path
    input_shapes: dict[str, list[int]]
    folder: Path

    def run(self, workspace: Workspace) -> BoardLayer | None:
        from pytest_npu.tools.repro.executions import from_dumps

        os.chdir(self.working_folder)  # so that messages have the paths as they were given
        return from_dumps(self.emulator, self.board, self.model, self.input_shapes, self.folder)
