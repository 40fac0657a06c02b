"""The result of comparing two sets of dumps, as `diff --json` writes it."""

from typing import Literal

from pytest_npu.results import Mismatch, Record


class LayerDifference(Record):
    layer: str
    tensor: str
    operator: str | None = None
    mismatches: int
    elements: int
    max_lsb: int | None = None
    sqnr_db: float
    own_sqnr_db: float | None = None  # against the model's layer, run on B's inputs
    output_sqnr_db: float | None = None  # of the model's outputs, with this layer's error alone


class DumpDifference(Record):
    format: Literal[1] = 1
    kind: Literal["dumps"] = "dumps"
    same: bool
    mode: Literal["exact", "loss"]
    order: str | None  # where the execution order came from
    first_bad_layer: str | None = None
    mismatch: Mismatch | None = None
    layers: list[LayerDifference]
    only_in_a: list[str]
    only_in_b: list[str]
    missing: list[str] = []  # those of them that count as a difference
    notes: list[str] = []
