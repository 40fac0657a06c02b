"""`init`: writes a first case for a model and its data."""

from typing import Any

from pytest_npu.pipeline.job import ChildJob, Workspace
from pytest_npu.results import Record


class Draft(Record):
    signature: list[str]
    preprocess: dict[str, Any] | None
    preprocess_basis: str
    calibration: dict[str, Any]
    evaluation: dict[str, Any]
    evaluation_samples: int
    labelled: bool
    notes: list[str]


class InitRequest(ChildJob[Draft]):
    """Inspects a model and its data. Paths are relative to `folder`, which will hold the case."""

    activity = "reading {model} and its data"
    folder: str
    model: str
    data: str
    labels: str | None
    input_shapes: dict[str, list[int]]
    targets: list[str]

    def run(self, workspace: Workspace) -> Draft:
        from pytest_npu.tools.init.probe import Probe

        return Probe(self, workspace.folder / "from-hooks").draft()
