"""Runs both sides of a stage's comparison again, this time to keep their outputs."""

from collections.abc import Iterator

from pytest_npu.devices.board import run_board, write_request
from pytest_npu.devices.matching import matched
from pytest_npu.devices.recording import Recording
from pytest_npu.digests import tree_digest
from pytest_npu.pipeline.jobs.context import Context
from pytest_npu.pipeline.jobs.pairing import paired
from pytest_npu.tensors import Traced
from pytest_npu.toolchains.contract import Executor


def source_outputs(context: Context) -> Iterator[list[Traced]]:
    for sample in context.samples():
        yield [Traced(name, value) for name, value in context.run_source(sample).items()]


def outputs_of(executor: Executor, context: Context, count: int | None) -> Iterator[list[Traced]]:
    for _, found in paired(executor.run, context.samples(count)):
        yield [
            Traced(name, value, found.codes.get(name), found.encodings.get(name))
            for name, value in found.values.items()
        ]


def both_sides(context: Context) -> Iterator[tuple[list[Traced], list[Traced]]]:
    stage, toolchain = context.order.stage, context.toolchain
    if stage == "device":
        return _with_live_board(context)
    tested = toolchain.executor(stage, context.job)
    assert tested is not None
    expected = source_outputs(context)
    if stage == "compile":
        expected = outputs_of(toolchain.reference(context.job), context, None)
    return zip(expected, outputs_of(tested, context, None), strict=True)


def _with_live_board(context: Context) -> Iterator[tuple[list[Traced], list[Traced]]]:
    order, artifact, folder = context.order, context.last_artifact, context.folder / "board"
    _, emulator = context.last_executor()
    expected, kept = list(outputs_of(emulator, context, None)), context.folder / "kept"
    about = {"target": order.target.name, "toolchain": order.toolchain}
    about["artifact_sha256"] = tree_digest(artifact)
    inputs = (sample.inputs for sample in context.samples())
    write_request(folder, about, artifact, context.source.inputs, inputs, expected[0])
    board = context.project.boards[order.target.name]
    run_board(board, context.project.root, folder, len(expected), kept)
    frames = Recording(kept, artifact.parent).frames(len(expected))
    for outputs, frame in zip(expected, frames, strict=True):
        yield outputs, list(matched(frame, outputs)[0].values())
