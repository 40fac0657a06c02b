"""Records of a layer analysis."""

from typing import Any

from pytest_npu.results.terms import Record


class Mismatch(Record):
    """The first layer, in execution order, on which two executions differ."""

    layer: str
    tensor: str
    operator: str | None = None
    attributes: dict[str, Any] = {}
    inputs_identical: bool | None = None  # None where its inputs were not seen
    count: int
    elements: int
    max_lsb: int | None = None
    pattern: str | None = None


class Slices(Record):
    axis: int
    indices: list[int]


class LayerFigures(Record):
    """A layer is the nodes between the tensors that a toolchain traces."""

    name: str
    operator: str
    tensor: str
    nodes: list[str] = []
    inputs: list[str] = []  # the traced tensors that it reads
    macs: int = 0
    sqnr_db: float = 0  # against the float model
    inherited_sqnr_db: float = 0  # of the float layer on the toolchain's inputs
    own_sqnr_db: float = 0  # against that
    impact_sqnr_db: float | None = None  # of the worst output, with only this layer's own error
    bits: int | None = None
    step: float | None = None
    saturated: float | None = None
    channels: int | None = None
    flat_channels: int | None = None  # that vary by less than one quantization step


class Widening(Record):
    """What rebuilding with some layers in 16 bits did to the worst output."""

    layers: list[str]
    sqnr_db_before: float
    sqnr_db: float
    confirms: bool


class LayerAnalysis(Record):
    samples: int = 0
    layers: list[LayerFigures] = []
    suspects: list[str] = []
    widening: Widening | None = None
    note: str | None = None
