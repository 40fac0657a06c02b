"""Compares a board's outputs, live or recorded, with the emulator's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from pytest_npu.compare.alignment import are_integers, on_grid, shaped_like
from pytest_npu.compare.exactness import ExactComparison
from pytest_npu.compare.mismatch_causes import Run
from pytest_npu.config.project import Board
from pytest_npu.devices.board import run_board
from pytest_npu.devices.dump_files import saved_names
from pytest_npu.devices.recording import Frame, Recording
from pytest_npu.errors import FindingError, InputError, format_list
from pytest_npu.models.graph import Graph
from pytest_npu.results import Finding, Measurement, Metrics
from pytest_npu.results.metrics import METRICS
from pytest_npu.tensors import Array, Tensors, Traced


@dataclass(frozen=True)
class Emulated:
    """The emulator's side of the comparison."""

    name: str  # in results and messages
    samples: Sequence[str]  # their names
    outputs: Callable[[], Iterable[list[Traced]]]
    traces: Callable[[int], Iterator[list[Traced]]]  # from the sample with this index on
    graph: Callable[[], Graph]
    inputs: Callable[[], Iterator[Tensors]]
    run: Run  # on other inputs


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
        _require(frame, outputs, actual_outputs)
        actual_layers, not_layers = matched(frame, layers)
        # A vendor's trace has layers of its own. An unknown name that a user chose is a mistake.
        if unknown := [n for n in frame.arrays if n in not_outputs and n in not_layers]:
            raise InputError(
                f"{frame.place} holds {format_list(unknown)}, which the emulator has neither as "
                "an output nor as a layer"
            )
        yield (outputs, actual_outputs), (layers, actual_layers)


def compare_recording(
    recording: Recording, emulated: Emulated, *, explain: bool = True
) -> Measurement:
    comparison = ExactComparison((emulated.name, "board"), cache(emulated.graph))
    pairs = paired_samples(recording, len(emulated.samples), emulated.outputs(), emulated.traces)
    for sample, (outputs, layers) in zip(emulated.samples, pairs, strict=True):
        comparison.add_outputs(sample, *outputs)
        comparison.add_layers(*layers)
    measured = comparison.measurement()
    has_cause = any(finding.code == "output-order" for finding in measured.findings)
    if explain and not has_cause and not (measured.mismatch and measured.mismatch.inputs_identical):
        with suppress(FindingError):  # the verdict does not depend on these trials
            if cause := comparison.differing.misread_input(emulated.inputs(), emulated.run):
                measured.mismatch_causes = [cause]
                measured.mismatch = measured.first_bad_layer = None  # no layer is at fault
    return measured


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
            repeats.append(compare_recording(recording, emulated, explain=not repeat))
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

    explained = (run for run in repeats if run.mismatch or run.mismatch_causes)
    merged = next(explained, repeats[0]).model_copy()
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


def with_encodings(outputs: Sequence[Traced], layers: Sequence[Traced]) -> list[Traced]:
    """Adds to float outputs the encodings that the emulator's trace has for them."""
    encodings = {layer.name: layer.encoding for layer in layers}
    completed = []
    for output in outputs:
        encoding = None if output.encoding else encodings.get(output.name)
        if encoding and are_integers(codes := on_grid(output.real, encoding)):
            output = replace(output, codes=codes.astype(np.int64), encoding=encoding)
        completed.append(output)
    return completed


def matched(frame: Frame, expected: Sequence[Traced]) -> tuple[dict[str, Traced], list[str]]:
    """Those of the expected tensors that the frame has, and the names of its other tensors."""
    arrays, traces = dict(frame.arrays), {trace.name: trace for trace in frame.traces}
    files = saved_names([tensor.name for tensor in expected])
    if frame.dump:
        known = set(files.values())
        traces = {frame.dump.name_among(name, known): trace for name, trace in traces.items()}
    actual = {}
    for like in expected:
        spellings = like.name, files[like.name]
        saved = next((name for name in spellings if name in arrays), None)
        trace = next((traces.pop(name) for name in spellings if name in traces), None)
        if saved is not None:  # what the application received is preferred to a trace of it
            array = arrays.pop(saved)
            if isinstance(array, bytes):
                array = _from_raw(array, like, f"{frame.place}: '{saved}'")
            tensor = _from_array(array, like)
        elif trace:
            saved = trace.name
            tensor = _from_trace(trace, like, bool(frame.dump and not frame.dump.has_shapes))
        else:
            continue
        if like.codes is None and not tensor.has_real_values:
            raise InputError(
                f"{frame.place}: '{saved}' holds integers, but the emulator gives floats with no "
                "scale for it; save real values"
            )
        actual[like.name] = tensor
    return actual, [*traces, *arrays]


def _require(frame: Frame, outputs: Sequence[Traced], actual: dict[str, Traced]) -> None:
    if missing := [f"'{output.name}'" for output in outputs if output.name not in actual]:
        names = [*frame.arrays, *(trace.name for trace in frame.traces)]
        advice = f"; {frame.dump.names_hint}" if frame.dump and frame.dump.names_hint else ""
        raise InputError(
            f"{frame.place} lacks the output {format_list(missing)}; "
            f"it holds {format_list(names, 8) or 'nothing'}{advice}"
        )


def _from_array(array: Array, expected: Traced) -> Traced:
    array = shaped_like(array, expected.real.shape)
    if array.dtype.kind == "f" or (expected.codes is None and expected.real.dtype.kind != "f"):
        return Traced(expected.name, array)
    return Traced(expected.name, None, array.astype(np.int64), expected.encoding)


def _from_trace(trace: Traced, expected: Traced, is_flat: bool) -> Traced:
    like = expected.real
    if is_flat and trace.real.size == like.size:
        trace = trace.map(lambda array: array.reshape(like.shape))
    if trace.values is None and (codes := trace.codes) is not None:
        return _from_array(codes.view(_code_type(expected, codes.itemsize)), expected)
    return replace(trace.map(lambda array: shaped_like(array, like.shape)), name=expected.name)


def _code_type(expected: Traced, width: int) -> str:
    """The integer type for raw bytes. They are signed if the emulator's values are."""
    like = expected.real if expected.codes is None else expected.codes
    signed = like.dtype.kind != "u"
    if encoding := expected.encoding:
        signed = encoding.low < 0
    return f"<{'i' if signed else 'u'}{width}"


def _from_raw(data: bytes, expected: Traced, place: str) -> Array:
    real = expected.real
    types = {4: "<f4"} if real.dtype.kind == "f" else {real.itemsize: real.dtype.str}
    if expected.codes is not None:
        types = {width: _code_type(expected, width) for width in (1, 2)} | {4: "<f4"}
    for width, dtype in types.items():
        if len(data) == real.size * width:
            return np.frombuffer(data, dtype).reshape(real.shape)
    sizes = " or ".join(f"{real.size * w} ({np.dtype(dtype).name})" for w, dtype in types.items())
    raise InputError(f"{place} has {len(data)} bytes, where one sample takes {sizes}")
