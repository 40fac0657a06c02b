"""Runs both sides of a stage's comparison again, this time to keep their outputs."""

from collections.abc import Iterator

from pytest_npu.devices.board import run_board
from pytest_npu.devices.matching import matched
from pytest_npu.digests import tree_digest
from pytest_npu.pipeline.job import Workspace
from pytest_npu.pipeline.jobs.device import open_outputs, prepare_board
from pytest_npu.pipeline.jobs.opening import Execution, OpenSamples
from pytest_npu.pipeline.jobs.pairing import paired
from pytest_npu.tensors import Traced
from pytest_npu.toolchains.contract import Executor
from pytest_npu.tools.repro.cutting import write_outputs
from pytest_npu.tools.repro.jobs import SaveOutputs, SaveSourceOutputs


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
