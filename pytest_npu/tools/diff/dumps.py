"""Compares two sets of dumps. With a model, that happens in a child process."""

import os
from pathlib import Path

from pytest_npu.pipeline.job import ChildJob, Workspace
from pytest_npu.pipeline.session import Session
from pytest_npu.tools.diff.record import DumpDifference


def diff_dumps(
    a: Path, b: Path, model: Path | None, input_shapes: dict[str, list[int]]
) -> DumpDifference:
    if model is None:
        from pytest_npu.tools.diff.layers import compare_dumps

        return compare_dumps(a, b, None)
    job = DiffDumps(working_folder=Path.cwd(), a=a, b=b, model=model, input_shapes=input_shapes)
    with Session(Path.cwd()) as session:
        return session.call(job)


class DiffDumps(ChildJob[DumpDifference]):
    activity = "running {model}"
    working_folder: Path
    a: Path
    b: Path
    model: Path
    input_shapes: dict[str, list[int]]

    def run(self, workspace: Workspace) -> DumpDifference:
        from pytest_npu.models.files import about_model, open_model
        from pytest_npu.tools.diff.layers import compare_dumps

        os.chdir(self.working_folder)  # so that messages have the paths as they were given
        with about_model(self.model):
            graph = open_model(self.model, self.input_shapes, None).graph()
        return compare_dumps(self.a, self.b, graph)
