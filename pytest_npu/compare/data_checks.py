"""Checks the calibration and evaluation data, before any toolchain uses it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from pytest_npu.results import Finding
from pytest_npu.tensors import Tensors

FEW_CALIBRATION_SAMPLES = 20
RANGE_SAMPLES = 32
_WIDER_BY = 4
_MARGIN = 0.05

Ranges = Mapping[str, Sequence[float]]
"""For each input: its least value, its usual 10th and 90th percentiles, and its greatest."""


def calibration_findings(calibration: Sequence[str], evaluation: Sequence[str]) -> list[Finding]:
    """Checks the number and the overlap of the samples, which are given as hashes."""
    findings = []
    distinct = set(calibration)
    if len(distinct) < FEW_CALIBRATION_SAMPLES:
        findings.append(
            Finding(
                code="calibration-small",
                message=f"calibration has {len(distinct)} distinct sample(s), so its ranges may be "
                "too narrow for other data",
                hint="add calibration samples; vendors recommend from 20 to 100 or more",
            )
        )
    if shared := sum(digest in distinct for digest in evaluation):
        findings.append(
            Finding(
                code="calibration-overlap",
                message=f"{shared} of {len(evaluation)} evaluation samples are also "
                "calibration samples, so the measured accuracy may be too high",
                hint="evaluate on other data; `skip: N` leaves out the first N samples",
            )
        )
    return findings


def input_ranges(samples: Iterable[Tensors]) -> dict[str, list[float]]:
    seen: dict[str, list[list[float]]] = {}
    for sample in samples:
        for name, values in sample.items():
            if values.dtype.kind == "f":
                subset = values.ravel()[:: values.size // 4096 | 1]
                middle = np.quantile(subset, [0.1, 0.9]).tolist()
                seen.setdefault(name, []).append([values.min(), *middle, values.max()])
    return {
        name: [float(np.min(rows)), *np.median(rows, 0)[1:3].tolist(), float(np.max(rows))]
        for name, rows in seen.items()
    }


def range_findings(calibration: Ranges, evaluation: Ranges) -> Iterator[Finding]:
    for name, (low, *_, high) in calibration.items():
        least, lower, upper, greatest = evaluation[name]
        margin = _MARGIN * (high - low)
        if lower < low - margin or upper > high + margin:
            effect = "so much of it saturates"
        elif high - low > _WIDER_BY * (greatest - least):
            effect = "so it uses few of the quantization levels"
        else:
            continue
        yield Finding(
            code="input-range",
            message=f"input '{name}' is calibrated on values from {low:.3g} to {high:.3g}, but "
            f"the evaluation data spans {least:.3g} to {greatest:.3g}, {effect}",
            hint="check that both sets have the same value range and the same preprocessing",
        )
