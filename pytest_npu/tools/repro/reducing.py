"""Searches for a small part of a model that fails. Each is run as the case that would be sent."""

import math
import re
import shutil
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pytest_npu.config.case import load_case
from pytest_npu.config.limits import resolve_limits, resolve_severities
from pytest_npu.errors import InputError
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.session import Session
from pytest_npu.policy import matches
from pytest_npu.results import Result
from pytest_npu.results.findings import DEFAULT_SEVERITY, finding_kind
from pytest_npu.results.metrics import EXACTNESS_LIMITS, OUTPUT_LIMITS, TASK_LIMITS
from pytest_npu.tools.repro.jobs import Cut, CutPart, ReadOutline
from pytest_npu.tools.repro.outline import Outline, Part
from pytest_npu.tools.repro.package import described, write_case

# The SQNR that one correct layer reaches on real data. It does not depend on the measured figure.
_EXPECTED_DB = {"convert": 80.0, "float16": 40.0, "integer": 20.0}
Nodes = frozenset[int]
_SAMPLES = 8
_FEW = 12  # up to this many nodes, the search tries to remove each one


class Failure:
    """Decides whether a part of a model fails in the same way as the whole model."""

    def __init__(self, cell: Cell, result: Result) -> None:
        self.cell, self.result = cell, result
        self.codes = {f.code for f in result.errors if finding_kind(f.code).about_model}
        self._missed = [check for check in result.checks if not check.passed]

    def recurs_in(self, other: Result) -> bool:
        if other.blocked_by or not self.codes.intersection(f.code for f in other.errors):
            return False
        in_log = any(finding_kind(code).cause_in_log for code in self.codes)
        return not in_log or _error_messages(other) == _error_messages(self.result)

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
                if limit.name in EXACTNESS_LIMITS and limit.subject is None:
                    limits[limit.name] = limit.bound
        elif stage in ("convert", "quantize") and self._is_about_accuracy():
            limits["min_sqnr_db"] = self._expected_db(outline, part)
        if part == outline.whole():
            limits |= self._own_limits()
        severities = (
            resolve_severities(self.cell.threshold_sources).items() - DEFAULT_SEVERITY.items()
        )
        rated = {
            code: value for code, value in sorted(severities) if finding_kind(code).about_model
        }
        return {name: value for name, value in ((stage, limits), ("findings", rated)) if value}

    def _is_about_accuracy(self) -> bool:
        accuracy = {*TASK_LIMITS, *OUTPUT_LIMITS}.difference(EXACTNESS_LIMITS)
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
            if check.limit not in TASK_LIMITS:
                held = limits
                if check.subject in self.result.outputs:
                    held = limits.setdefault("outputs", {}).setdefault(check.subject, {})
                held[check.limit] = check.bound
        return limits


def _error_messages(result: Result) -> list[str]:
    """A result's errors, without the paths, addresses and numbers that vary between runs."""
    messages = [finding.message for finding in result.errors]
    messages.append((result.log and result.log.telling) or "")
    return [re.sub(r"\S*/\S*/\S*|0x\w+|\d+", "", text) for text in messages]


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class PartRun:
    part: Part
    case: dict[str, Any]
    cell: Cell
    result: Result


def case_for(failure: Failure, outline: Outline, part: Part, cut: Cut) -> dict[str, Any]:
    cell, stage = failure.cell, failure.result.stage
    quantization = cell.request.quantization.model_dump(exclude_defaults=True)
    names = [outline.operations[index].name for index in part.operations]
    widths = quantization.pop("layers", {}).items()
    if layers := {glob: bits for glob, bits in widths if any(matches(n, glob) for n in names)}:
        quantization["layers"] = layers
    settings: dict[str, Any] = {"timeout": cell.stage_settings(stage).timeout}
    if stage in ("compile", "device"):
        settings["samples"] = failure.result.samples
    settings = {key: value for key, value in settings.items() if value}
    return {
        **cut.model_dump(),
        "targets": [cell.at.target.name],
        "toolchain": cell.toolchain.name,
        "quantization": quantization,
        "options": cell.request.options and {cell.toolchain.name: dict(cell.request.options)},
        "thresholds": failure.thresholds(outline, part),
        "stages": settings and {stage: settings},
    }


class Reducer:
    def __init__(
        self, failure: Failure, session: Session, trials: Session, tell: Callable[[str], None]
    ) -> None:
        """The parts are run in `trials`, so that they do not fill the project's cache."""
        self._failure, self._trials, self._tell = failure, trials, tell
        self._pipeline = session.pipeline(failure.cell)
        self.outline = trials.call(ReadOutline(model=self._pipeline.model()))
        self.smallest: PartRun | None = None
        self.out_of_time = False

    def run(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds

        def fails(nodes: Nodes) -> bool:
            if self.smallest and time.monotonic() > deadline:
                raise _OutOfTime
            is_whole = len(nodes) == len(self.outline.nodes)
            if not is_whole and time.monotonic() > deadline:  # still try the whole model
                self.out_of_time = True
                return False
            return self._fails(self.outline.whole() if is_whole else self.outline.part(nodes))

        try:
            smallest_failing(self.outline, self._failure.suspects(self.outline), fails)
        except _OutOfTime:
            self.out_of_time = True

    def _fails(self, part: Part) -> bool:
        folder, trial = Path(tempfile.mkdtemp(dir=self._trials.root)), None
        try:
            trial = self._try(part, folder)
        except InputError as error:
            verdict = f"cannot be cut out: {error}"
        else:
            codes = ", ".join(dict.fromkeys(finding.code for finding in trial.result.errors))
            verdict = f"fails in another way ({codes})" if codes else "passes"
        if fails := trial is not None and self._failure.recurs_in(trial.result):
            # The search tries no part that is larger than one that has failed.
            verdict, before, self.smallest = "fails", self.smallest, trial
            if before:
                shutil.rmtree(before.cell.variant.folder)
        else:
            shutil.rmtree(folder)
        self._tell(f"{described(self.outline, part)}: {verdict}")
        return fails

    def _try(self, part: Part, folder: Path) -> PartRun:
        whole, result = self._failure.cell, self._failure.result
        samples = result.samples or _SAMPLES
        if result.stage in ("convert", "quantize") and part != self.outline.whole():
            samples = min(samples, _SAMPLES)
        job = CutPart(
            evaluation=self._pipeline.samples("evaluation"),
            calibration=self._pipeline.calibration(),
            part=part,
            samples=samples,
            folder=folder,
        )
        cut = self._trials.call(job)
        case = case_for(self._failure, self.outline, part, cut)
        (variant,) = load_case(write_case(folder, case))
        at = replace(whole.at, case=variant.case, variant=variant.name)
        cell = replace(whole, variant=variant, at=at, threshold_sources=variant.threshold_sources)
        return PartRun(part, case, cell, self._trials.run(cell, result.stage, explain=0))


def smallest_failing(
    outline: Outline, suspects: Nodes, fails: Callable[[Nodes], bool]
) -> Nodes | None:
    """Grow the suspects, or take the whole model, until it fails; then shrink it around them."""

    @cache
    def holds(nodes: Nodes) -> bool:
        return bool(nodes & suspects if suspects else nodes) and fails(nodes)

    if (start := next(filter(holds, _growing(outline, suspects)), None)) is None:
        return None
    kept = _shortest_prefix(sorted(start), holds)
    kept = _shortest_prefix(kept[::-1], holds)
    if len(kept) > _FEW:
        return frozenset(kept)
    for node in list(kept):
        rest = frozenset(kept) - {node}
        is_inner = node in outline.with_readers(rest) & outline.with_producers(rest)
        if not is_inner and holds(rest):  # removing an inner node would disconnect the part
            kept.remove(node)
    return frozenset(kept)


def _growing(outline: Outline, nodes: Nodes) -> Iterator[Nodes]:
    """Ever larger sets of nodes. Readers come first: an error often shows in the next layer."""
    distance = 1
    while nodes:
        yield (before := nodes)
        for _ in range(distance):
            nodes = outline.with_readers(nodes)
        yield nodes
        for _ in range(distance):
            nodes = outline.with_producers(nodes)
        if nodes == before:
            break
        distance *= 2
    yield frozenset(outline.nodes)


def _shortest_prefix(nodes: list[int], holds: Callable[[Nodes], bool]) -> list[int]:
    """Bisect for the shortest prefix that fails. The whole list is known to fail."""
    return nodes[: bisect_left(range(len(nodes)), True, key=lambda n: holds(frozenset(nodes[:n])))]
