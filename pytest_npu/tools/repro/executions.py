"""Runs both sides again: to save their outputs, or to cut out the layer where a board differs."""

from collections.abc import Iterator, Mapping
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from pytest_npu.compare.mismatch import first_mismatch
from pytest_npu.devices.board import run_board
from pytest_npu.devices.comparison import matched, paired_samples
from pytest_npu.devices.recording import Recording
from pytest_npu.digests import tree_digest
from pytest_npu.errors import InputError, format_list
from pytest_npu.models.files import about_model, open_model
from pytest_npu.models.graph import Graph
from pytest_npu.pipeline.job import Workspace
from pytest_npu.pipeline.jobs.device import (
    emulator_traces,
    open_outputs,
    open_recording,
    prepare_board,
)
from pytest_npu.pipeline.jobs.opening import Execution, OpenSamples
from pytest_npu.pipeline.jobs.pairing import paired
from pytest_npu.results import Mismatch
from pytest_npu.tensors import Array, Traced, shape_text
from pytest_npu.toolchains.contract import Executor
from pytest_npu.tools.diff.layers import compare_dumps
from pytest_npu.tools.diff.pairs import Pair, pair_dumps
from pytest_npu.tools.repro.cutting import (
    CountedSamples,
    Cutter,
    cutter_for,
    part_inputs,
    write_outputs,
    write_part,
)
from pytest_npu.tools.repro.jobs import BoardLayer, CutRecordedLayer, SaveOutputs, SaveSourceOutputs
from pytest_npu.tools.repro.outline import Part


def save_source_outputs(job: SaveSourceOutputs, workspace: Workspace) -> None:
    evaluation = OpenSamples(job.evaluation, workspace)
    for index, expected in enumerate(source_outputs(evaluation)):
        write_outputs(evaluation.case_folder, index, {"expected": expected})


def save_outputs(job: SaveOutputs, workspace: Workspace) -> None:
    execution = Execution(job, workspace)
    pairs = _with_live_board(execution) if job.on_board else _both_sides(execution)
    for index, (expected, actual) in enumerate(pairs):
        write_outputs(execution.case_folder, index, {"expected": expected, "actual": actual})


def source_outputs(execution: OpenSamples) -> Iterator[list[Traced]]:
    for sample in execution.samples():
        yield [Traced(name, value) for name, value in execution.run_source(sample).items()]


def outputs_of(
    executor: Executor, execution: Execution, count: int | None
) -> Iterator[list[Traced]]:
    return (outputs.traced() for _, outputs in paired(executor.run, execution.samples(count)))


def _both_sides(execution: Execution) -> Iterator[tuple[list[Traced], list[Traced]]]:
    tested = execution.executor()
    assert tested is not None
    expected = source_outputs(execution)
    if execution.stage == "compile":
        expected = outputs_of(execution.toolchain.reference(execution.job), execution, None)
    return zip(expected, outputs_of(tested, execution, None), strict=True)


def _with_live_board(execution: Execution) -> Iterator[tuple[list[Traced], list[Traced]]]:
    expected = list(outputs_of(execution.last_executor()[1], execution, None))
    count, kept = len(expected), execution.folder / "kept"
    sha256 = tree_digest(execution.last_artifact)
    board, request = prepare_board(execution, sha256, expected[0], count)
    run_board(board, execution.project.root, request, count, kept)
    for outputs, frame in zip(expected, open_outputs(execution, kept).frames(count), strict=True):
        yield outputs, list(matched(frame, outputs)[0].values())


def from_dumps(
    a: Path, b: Path, model: Path, shapes: Mapping[str, list[int]], folder: Path
) -> BoardLayer | None:
    with about_model(model):
        source = open_model(model, shapes, None)
        graph, cutter = source.graph(), cutter_for(source, model)
    diff = compare_dumps(a, b, source.graph())
    if diff.mismatch is None and diff.missing:
        raise InputError(f"one side lacks {format_list(diff.missing)}; all other tensors are equal")
    if diff.mismatch is None:
        return None
    if diff.mode != "exact":
        raise InputError(
            f"{a} and {b} differ as a float model and a quantized one do, not as an emulator and "
            "a board; for a loss of accuracy, give `repro` a case"
        )
    pairs = pair_dumps(a, b, graph).pairs
    part = _layer(cutter, diff.mismatch, pairs)
    return _written(cutter, graph, part, pairs, diff.mismatch, folder, None)


def from_recording(job: CutRecordedLayer, workspace: Workspace) -> BoardLayer:
    """Cut from the first sample whose first mismatch is at `job.tensor`, or anywhere if None."""
    execution = Execution(job, workspace)
    graph, cutter = execution.source.graph(), cutter_for(execution.source, execution.model_path)
    for pairs in _recorded(execution, open_recording(execution, job.recording), job.samples):
        expected, actual = ([pair[side] for pair in pairs.values()] for side in (0, 1))
        mismatch = first_mismatch(expected, actual, graph)
        if mismatch and job.tensor in (None, mismatch.tensor):
            part = _layer(cutter, mismatch, pairs)
            data = execution.calibration
            calibration = part_inputs(part, cutter, data) if data else None
            return _written(cutter, graph, part, pairs, mismatch, job.folder, calibration)
    raise InputError("no tensor of the recording differs from the emulator's when it is run again")


def _recorded(execution: Execution, recording: Recording, count: int) -> Iterator[dict[str, Pair]]:
    """For each sample, the emulator's tensors and the board's, in execution order."""
    emulated = outputs_of(execution.last_executor()[1], execution, count)
    pairs = paired_samples(recording, count, emulated, partial(emulator_traces, execution, count))
    for inputs, (outputs, layers) in zip(execution.inputs(count), pairs, strict=True):
        tensors = {name: (Traced(name, value),) * 2 for name, value in inputs.items()}
        for expected, actual in layers, outputs:
            tensors |= {t.name: (t, actual[t.name]) for t in expected if t.name in actual}
        yield tensors


def _layer(cutter: Cutter, mismatch: Mismatch, pairs: Mapping[str, Pair]) -> Part:
    part = cutter.outline.layer(mismatch.tensor, pairs)
    if not part.operations:
        raise InputError(
            f"the first tensor that differs is '{mismatch.tensor}', which no node of the model "
            "computes; were both sides given the same input?"
        )
    if absent := [name for name in part.inputs if name not in pairs]:
        raise InputError(
            f"'{mismatch.layer}' is the first layer that differs, but the dumps lack its input "
            f"{format_list(absent)}; add it to both"
        )
    return part


def _written(
    cutter: Cutter,
    graph: Graph,
    part: Part,
    pairs: Mapping[str, Pair],
    mismatch: Mismatch,
    folder: Path,
    calibration: CountedSamples | None,
) -> BoardLayer:
    def rows(name: str, array: Array) -> Array:
        """A dump may hold several samples."""
        shape = graph.shape(name) if name in graph.types else array.shape
        if array.size % prod(shape):
            raise InputError(
                f"'{name}' is {shape_text(array.shape)} in the dumps, and {shape_text(shape)} in "
                "the model"
            )
        return array.reshape(-1, *shape)

    def sample_of(tensor: Traced, index: int) -> Traced:
        return tensor.map(lambda array: rows(tensor.name, array)[index])

    dumped = [max(pairs[name], key=lambda side: side.has_real_values) for name in part.inputs]
    inputs = {tensor.name: rows(tensor.name, tensor.real).astype(np.float32) for tensor in dumped}
    count = min(map(len, inputs.values()))
    samples = [{name: array[index] for name, array in inputs.items()} for index in range(count)]
    cut = write_part(cutter, part, folder, calibration or (count, samples), (count, samples))
    for index in range(count):
        for place, side in enumerate(("expected", "actual")):
            tensors = [pairs[name][place] for name in (*part.inputs, *part.outputs)]
            write_outputs(folder, index, {side: [sample_of(tensor, index) for tensor in tensors]})
    return BoardLayer(
        outline=cutter.outline,
        part=part,
        cut=cut,
        mismatch=mismatch,
        inputs_are_codes=not all(tensor.has_real_values for tensor in dumped),
    )
