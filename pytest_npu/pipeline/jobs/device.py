"""Holds a board's outputs, live or recorded, against the emulator's."""

import shutil
from collections.abc import Iterator
from dataclasses import astuple
from functools import cache

from pytest_npu.data.folders import locate
from pytest_npu.devices.board import run_board, write_request
from pytest_npu.devices.matching import matched, require, with_encodings
from pytest_npu.devices.recording import Frame, Recording
from pytest_npu.devices.tally import BoardTally, worst_of_repeats
from pytest_npu.digests import tree_digest
from pytest_npu.errors import FindingError, InputError, blame, format_list
from pytest_npu.pipeline.job import Workspace
from pytest_npu.pipeline.jobs import (
    OUTPUTS_FILE,
    CompareWithBoard,
    Emulation,
    RecordingEntry,
    RecordingScan,
    RunEmulator,
    ScanRecording,
)
from pytest_npu.pipeline.jobs.opening import Execution
from pytest_npu.pipeline.jobs.pairing import paired
from pytest_npu.results import Finding, Measurement, Stage
from pytest_npu.tensor_store import read_records, write_record
from pytest_npu.tensors import Encoding, Traced

_SIDES: dict[Stage, str] = {"compile": "emulator", "quantize": "quantized", "convert": "converted"}


def scan_recording(job: ScanRecording, workspace: Workspace) -> RecordingScan:
    execution = Execution(job, workspace)
    available = len(execution.dataset.indices)
    with blame("device", job.recording.index, "dumps"):
        recording = open_recording(execution, job.recording)
        path, held, built = recording.path, recording.samples, job.artifact_sha256
        if recording.fingerprint not in (None, built):
            raise InputError(
                f"{path} is stale: it was recorded with the artifact {recording.fingerprint:.12}, "
                f"and this run built {built:.12}; record it again"
            )
        wanted = min(job.samples, available)
        if held < wanted and (job.exactly or not recording.is_one_frame):
            raise InputError(
                f"{path} holds {held} sample(s), and {wanted} are wanted; record more, or set "
                f"`stages: {{device: {{samples: {held}}}}}`"
            )
        if held > available and not job.exactly:
            raise InputError(f"{path} holds {held} samples, but `evaluation` has only {available}")
    return RecordingScan(digest=tree_digest(path), samples=wanted if job.exactly else held)


def open_recording(execution: Execution, entry: RecordingEntry) -> Recording:
    return Recording(locate(execution.case_folder, entry.dumps), execution.last_artifact.parent)


def run_emulator(job: RunEmulator, workspace: Workspace) -> Emulation:
    execution = Execution(job, workspace)
    stage, executor = execution.last_executor()
    names: list[str] = []
    with (workspace.folder / OUTPUTS_FILE).open("wb") as file:
        for sample, outputs in paired(executor.run, execution.samples(job.samples)):
            if outputs.values.keys() != set(execution.source.outputs):
                gave = format_list(outputs.values) or "nothing"
                message = (
                    f"the emulator gave {gave} in place of {format_list(execution.source.outputs)}"
                )
                raise FindingError("toolchain-error", message)
            encodings = {name: astuple(encoding) for name, encoding in outputs.encodings.items()}
            write_record(file, None, outputs.values)
            write_record(file, encodings, outputs.codes)
            names.append(sample.name)
    return Emulation(stage=stage, samples=names, findings=executor.findings())


def _emulated(job: CompareWithBoard) -> Iterator[list[Traced]]:
    records = read_records(job.emulated_outputs.path)
    for (_, values), (known, codes) in zip(records, records, strict=True):
        encodings = {name: Encoding(*fields) for name, fields in known.items()}
        yield [Traced(name, values[name], codes.get(name), encodings.get(name)) for name in values]


def compare_with_board(job: CompareWithBoard, workspace: Workspace) -> Measurement:
    execution = Execution(job, workspace)
    if job.recording is None:
        measured = _live(job, execution)
    else:
        with blame("device", job.recording.index, "dumps"):
            measured = _compare(job, execution, open_recording(execution, job.recording))
    measured.findings += job.emulation.findings
    return measured


def _compare(job: CompareWithBoard, execution: Execution, recording: Recording) -> Measurement:
    emulation, count = job.emulation, len(job.emulation.samples)
    emulated = _emulated(job)
    tally = BoardTally(_SIDES[emulation.stage], cache(execution.source.graph))
    traces: Iterator[list[Traced]] | None = None
    for index, frame in enumerate(recording.frames(count)):
        outputs = next(emulated)
        layers = None
        if traces or len(frame.arrays) > len(outputs) or frame.traces:
            traces = traces or _traces(execution, index, count)
            layers = next(traces)
            outputs = with_encodings(outputs, layers)
        found, others = matched(frame, outputs)
        require(frame, outputs, found)
        tally.add_outputs(emulation.samples[index], outputs, found)
        if layers is not None:
            inner, unknown = matched(frame, layers)
            # A trace has layers of the vendor's own making; a name that a person chose is a slip.
            if strays := [name for name in others if name in unknown and name in frame.arrays]:
                raise InputError(
                    f"{frame.place} holds {format_list(strays)}, which the emulator has neither "
                    "as an "
                    "output nor as a layer"
                )
            tally.add_layers(layers, inner)
    return tally.measurement()


def _traces(execution: Execution, start: int, count: int) -> Iterator[list[Traced]]:
    _, executor = execution.last_executor()
    if not executor.can_trace:
        return iter([[]] * (count - start))
    samples = (sample for index, sample in enumerate(execution.samples(count)) if index >= start)
    return (layers for _, layers in paired(executor.trace, samples))


def _live(job: CompareWithBoard, execution: Execution) -> Measurement:
    request, count = execution.job.request, len(job.emulation.samples)
    board, folder = execution.project.boards[request.target.name], execution.folder / "board"
    about = {"target": request.target.name, "toolchain": request.toolchain}
    about["artifact_sha256"] = job.artifact_sha256
    inputs, artifact = execution.inputs(count), execution.last_artifact
    write_request(folder, about, artifact, execution.source.inputs, inputs, next(_emulated(job)))
    recordings, repeats = [], []
    for repeat in range(board.repeats):
        kept = execution.folder / f"outputs-{repeat + 1}"
        run_board(board, execution.project.root, folder, count, kept)
        try:
            recording = Recording(kept, artifact.parent)
            if recording.fingerprint not in (None, about["artifact_sha256"]):
                raise InputError(f"they are of another artifact, {recording.fingerprint:.12}")
            if recording.samples != count:
                raise InputError(f"there are {recording.samples} samples in place of {count}")
            repeats.append(_compare(job, execution, recording))
        except InputError as error:
            problem = str(error).replace(str(kept), "outputs")
            raise FindingError(
                "toolchain-error", f"the board's command left no usable outputs: {problem}"
            ) from None
        recordings.append(recording)
    measured = worst_of_repeats(repeats)
    measured.findings += _unrepeatable(recordings, job.emulation.samples)
    shutil.rmtree(folder, ignore_errors=True)
    return measured


def _unrepeatable(recordings: list[Recording], samples: list[str]) -> list[Finding]:
    def content(frame: Frame) -> dict[str, bytes]:
        arrays = frame.arrays | {each.name: each.real for each in frame.traces}
        return {
            n: each if isinstance(each, bytes) else each.tobytes() for n, each in arrays.items()
        }

    unstable: dict[str, list[str]] = {}
    for sample, *frames in zip(samples, *(r.frames(len(samples)) for r in recordings), strict=True):
        first, *rest = map(content, frames)
        if names := [name for name in first if any(each.get(name) != first[name] for each in rest)]:
            unstable[sample] = names
    return [
        Finding(
            code="nondeterministic",
            message=f"{len(recordings)} runs on the board disagree on {len(unstable)} of "
            f"{len(samples)} samples, first in '{names[0]}' for {sample}",
            hint="look for memory that is read before it is written, or another user of the board",
        )
        for sample, names in list(unstable.items())[:1]
    ]
