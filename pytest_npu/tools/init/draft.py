"""What `init` is asked for, and what it finds out."""

from typing import Any

from pytest_npu.results import Record


class InitRequest(Record):
    """Paths are relative to `folder`, where the case will lie."""

    folder: str
    model: str
    data: str
    labels: str | None
    input_shapes: dict[str, list[int]]
    targets: list[str]


class Draft(Record):
    signature: list[str]
    preprocess: dict[str, Any] | None
    preprocess_basis: str
    calibration: dict[str, Any]
    evaluation: dict[str, Any]
    evaluation_samples: int
    labelled: bool
    notes: list[str]
