"""What the workshop's child processes do."""

import os
from pathlib import Path
from typing import Any

from pytest_npu.pipeline.jobs.context import Context
from pytest_npu.pipeline.protocol import Order
from pytest_npu.process.errand import main, warm_up
from pytest_npu.tools.repro import board_layer
from pytest_npu.tools.repro.cutting import cutter_for
from pytest_npu.tools.repro.executions import both_sides, source_outputs
from pytest_npu.tools.repro.outline import Outline, Part
from pytest_npu.tools.repro.tensors import as_seen_by, calibration_for, write_outputs, write_part
from pytest_npu.tools.repro.workshop import BoardLayer, Cut

__all__ = ["main", "warm_up"]  # what a fork server calls


def _context(order: dict[str, Any]) -> Context:
    return Context(Order(**order), Path.cwd())


def outline(order: dict[str, Any]) -> Outline:
    context = _context(order)
    return cutter_for(context.source, context.model_path).outline


def cut(order: dict[str, Any], part: dict[str, Any], samples: int, folder: str) -> Cut:
    context, chosen = _context(order), Part(**part)
    cutter = cutter_for(context.source, context.model_path)
    inputs = as_seen_by(chosen, cutter, context, (s.inputs for s in context.samples(samples)))
    evaluation = min(samples, len(context.evaluation.indices)), inputs
    calibration = calibration_for(chosen, cutter, context)
    return write_part(cutter, chosen, Path(folder), calibration, evaluation)


def outputs(order: dict[str, Any], both: bool) -> None:
    """Into the folder of the order's case, which is the reproduction's."""
    context = _context(order)
    pairs = both_sides(context) if both else ((each, []) for each in source_outputs(context))
    for index, (expected, actual) in enumerate(pairs):
        write_outputs(context.case_folder, index, {"expected": expected, "actual": actual})


def recorded_layer(
    order: dict[str, Any], samples: int, tensor: str | None, folder: str
) -> BoardLayer:
    return board_layer.from_recording(_context(order), samples, tensor, Path(folder))


def dumped_layer(
    start: str, paths: list[str], shapes: dict[str, list[int]], folder: str
) -> BoardLayer | None:
    os.chdir(start)  # so that messages have the paths as they were given
    a, b, model = map(Path, paths)
    return board_layer.from_dumps(a, b, model, shapes, Path(folder))
