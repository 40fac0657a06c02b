"""Compares a board's outputs, live or recorded, with the emulator's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pytest_npu.compare.exactness import ExactComparison
from pytest_npu.config.project import Board
from pytest_npu.devices.board import run_board
from pytest_npu.devices.matching import matched, require, with_encodings
from pytest_npu.devices.recording import Frame, Recording
from pytest_npu.errors import FindingError, InputError, format_list
from pytest_npu.models.graph import Graph
from pytest_npu.results import Finding, Measurement, Metrics
from pytest_npu.results.metrics import METRICS
from pytest_npu.tensors import Traced


@dataclass(frozen=True)
class Emulated:
    """The emulator's side of the comparison."""

    name: str  # in results and messages
    samples: Sequence[str]  # their names
    outputs: Callable[[], Iterable[list[Traced]]]
    traces: Callable[[int], Iterator[list[Traced]]]  # from the sample with this index on
    graph: Callable[[], Graph]


Sides = tuple[list[Traced], dict[str, Traced]]
"""The emulator's tensors in execution order, and those of them that the board has."""


def paired_samples(
    recording: Recording,
    count: int,
    emulated: Iterable[list[Traced]],
    trace_from: Callable[[int], Iterator[list[Traced]]],
) -> Iterator[tuple[Sides, Sides]]:
    """Each sample's outputs and layers. The emulator traces only if the board has layers."""
    traces = None
    for index, (frame, outputs) in enumerate(zip(recording.frames(count), emulated, strict=True)):
        if traces is None and (len(frame.arrays) > len(outputs) or frame.traces):
            traces = trace_from(index)
        layers = next(traces) if traces else []
        outputs = with_encodings(outputs, layers)
        actual_outputs, not_outputs = matched(frame, outputs)
        require(frame, outputs, actual_outputs)
        actual_layers, not_layers = matched(frame, layers)
        # A vendor's trace has layers of its own. An unknown name that a user chose is a mistake.
        if unknown := [n for n in frame.arrays if n in not_outputs and n in not_layers]:
            raise InputError(
                f"{frame.place} holds {format_list(unknown)}, which the emulator has neither as "
                "an output nor as a layer"
            )
        yield (outputs, actual_outputs), (layers, actual_layers)


def compare_recording(recording: Recording, emulated: Emulated) -> Measurement:
    comparison = ExactComparison((emulated.name, "board"), cache(emulated.graph))
    pairs = paired_samples(recording, len(emulated.samples), emulated.outputs(), emulated.traces)
    for sample, (outputs, layers) in zip(emulated.samples, pairs, strict=True):
        comparison.add_outputs(sample, *outputs)
        comparison.add_layers(*layers)
    return comparison.measurement()


def compare_live(
    board: Board,
    root: Path,
    request: Path,
    artifact_sha256: str,
    emulated: Emulated,
    open_recording: Callable[[Path], Recording],
) -> Measurement:
    """Runs the board on a folder from `write_request`. Its outputs are kept beside that folder."""
    recordings, repeats, count = [], [], len(emulated.samples)
    for repeat in range(board.repeats):
        kept = request.with_name(f"outputs-{repeat + 1}")
        run_board(board, root, request, count, kept)
        try:
            recording = open_recording(kept)
            if recording.fingerprint not in (None, artifact_sha256):
                raise InputError(f"they are of another artifact, {recording.fingerprint:.12}")
            if recording.samples != count:
                raise InputError(f"there are {recording.samples} samples in place of {count}")
            repeats.append(compare_recording(recording, emulated))
        except InputError as error:
            problem = str(error).replace(str(kept), "outputs")
            raise FindingError(
                "toolchain-error", f"the board's command left no usable outputs: {problem}"
            ) from None
        recordings.append(recording)
    measured = _worst_of_repeats(repeats)
    measured.findings += _nondeterminism(recordings, emulated.samples)
    return measured


def _worst_of_repeats(repeats: Sequence[Measurement]) -> Measurement:
    """Takes the worst value of each figure, because every repeat must meet the limits."""

    def worst(runs: Sequence[Metrics]) -> Metrics:
        values = {n: [run[n] for run in runs if n in run] for figures in runs for n in figures}
        return {
            name: min(seen) if name in METRICS and METRICS[name].higher_is_better else max(seen)
            for name, seen in values.items()
        }

    merged = next((run for run in repeats if run.mismatch), repeats[0]).model_copy()
    merged.metrics = worst([run.metrics for run in repeats])
    merged.layers = worst([run.layers for run in repeats])
    merged.outputs = {n: worst([run.outputs[n] for run in repeats]) for n in merged.outputs}
    merged.findings = list({f.message: f for run in repeats for f in run.findings}.values())
    return merged


def _nondeterminism(recordings: Sequence[Recording], samples: Sequence[str]) -> list[Finding]:
    def content(frame: Frame) -> dict[str, bytes]:
        arrays = frame.arrays | {trace.name: trace.real for trace in frame.traces}
        return {
            n: data if isinstance(data, bytes) else data.tobytes() for n, data in arrays.items()
        }

    unstable = []
    for sample, *frames in zip(samples, *(r.frames(len(samples)) for r in recordings), strict=True):
        first, *rest = map(content, frames)
        if names := [name for name in first if any(run.get(name) != first[name] for run in rest)]:
            unstable.append(f"'{names[0]}' for {sample}")
    if not unstable:
        return []
    message = (
        f"{len(recordings)} runs on the board disagree on {len(unstable)} of {len(samples)} "
        f"samples, first in {unstable[0]}"
    )
    hint = "look for memory that is read before it is written, or another user of the board"
    return [Finding(code="nondeterministic", message=message, hint=hint)]
