"""Decides whether a part of a model fails in the same way as the whole model."""

import math
import re
from typing import Any

from pytest_npu.config.limits import METRIC_LIMITS, TensorLimits, resolve_limits, resolve_severities
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.results import DEFAULT_SEVERITY, Result
from pytest_npu.tools.repro.outline import Outline, Part

# The SQNR that one correct layer reaches on real data. It does not depend on the measured figure.
_EXPECTED_DB = {"convert": 80.0, "float16": 40.0, "integer": 20.0}
_ABOUT_THE_CASE = ("bad-input", "reference-at-chance", "baseline-", "calibration-", "input-range")
_OPAQUE = ("crash", "toolchain-error")
_EXACTNESS = ("max_mismatches", "max_lsb")


class Failure:
    def __init__(self, cell: Cell, result: Result) -> None:
        self.cell, self.result = cell, result
        self.codes = {f.code for f in result.errors if _is_about_model(f.code)}
        self._missed = [check for check in result.checks if not check.passed]

    def recurs_in(self, other: Result) -> bool:
        if other.blocked_by or not self.codes.intersection(f.code for f in other.errors):
            return False
        return self.codes.isdisjoint(_OPAQUE) or _error_messages(other) == _error_messages(
            self.result
        )

    def suspects(self, outline: Outline) -> frozenset[int]:
        """The nodes that the diagnosis blames, if it blames any."""
        result, names = self.result, {self.result.first_bad_layer}
        if result.mismatch:
            names.update(result.mismatch.attributes.get("fused_with", []))
        if result.layer_analysis:
            for layer in result.layer_analysis.layers:
                if layer.name == result.first_bad_layer:
                    names.update(layer.nodes)
        # A node of an imported TFLite model is NAME, or NAME::step.
        names |= {name.rpartition("::")[0] for name in names if name}
        return frozenset(i for i in outline.nodes if outline.operations[i].name in names)

    def thresholds(self, outline: Outline, part: Part) -> dict[str, Any]:
        stage, limits = self.result.stage, dict[str, Any]()
        if "bit-mismatch" in self.codes:
            for limit in resolve_limits(self.cell.threshold_sources, stage):
                if limit.name in _EXACTNESS and limit.subject is None:
                    limits[limit.name] = limit.bound
        elif stage in ("convert", "quantize") and self._is_about_accuracy():
            limits["min_sqnr_db"] = self._expected_db(outline, part)
        if part == outline.whole():
            limits |= self._own_limits()
        severities = (
            resolve_severities(self.cell.threshold_sources).items() - DEFAULT_SEVERITY.items()
        )
        rated = {code: value for code, value in sorted(severities) if _is_about_model(code)}
        return {name: value for name, value in ((stage, limits), ("findings", rated)) if value}

    def _is_about_accuracy(self) -> bool:
        accuracy = {*METRIC_LIMITS, *TensorLimits.model_fields}.difference(_EXACTNESS)
        return any(check.limit in accuracy for check in self._missed)

    def _expected_db(self, outline: Outline, part: Part) -> float:
        """The SQNR to require of a part: less for more layers, and at most the case's limit."""
        result, nodes = self.result, {node.name for node in outline.nodes_of(part)}
        traced = result.layer_analysis.layers if result.layer_analysis else []
        layers = sum(not nodes.isdisjoint(layer.nodes) for layer in traced) or len(nodes)
        precision = self.cell.request.quantization.precision or "integer"
        expected = _EXPECTED_DB["convert" if result.stage == "convert" else precision]
        asked = [float(check.bound) for check in self._missed if check.limit == "min_sqnr_db"]
        return min([round(expected - 10 * math.log10(max(layers, 1)), 1), *asked])

    def _own_limits(self) -> dict[str, Any]:
        """The missed limits that need no labels. They still apply to the whole model."""
        limits: dict[str, Any] = {}
        for check in self._missed:
            if check.limit not in METRIC_LIMITS:
                held = limits
                if check.subject in self.result.outputs:
                    held = limits.setdefault("outputs", {}).setdefault(check.subject, {})
                held[check.limit] = check.bound
        return limits


def _is_about_model(code: str) -> bool:
    return not code.startswith(_ABOUT_THE_CASE)


def _error_messages(result: Result) -> list[str]:
    """A result's errors, without the paths, addresses and numbers that vary between runs."""
    messages = [finding.message for finding in result.errors]
    messages.append((result.log and result.log.telling) or "")
    return [re.sub(r"\S*/\S*/\S*|0x\w+|\d+", "", text) for text in messages]
