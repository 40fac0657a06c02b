"""Holds a board's outputs, live or recorded, against the emulator's."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np

from pytest_npu.data.folders import locate
from pytest_npu.devices.board import run_board, write_request
from pytest_npu.devices.matching import matched, require, with_encodings
from pytest_npu.devices.recording import Frame, Recording
from pytest_npu.devices.tally import BoardTally, worst_of_repeats
from pytest_npu.digests import tree_digest
from pytest_npu.errors import FindingError, InputError, blame, format_list
from pytest_npu.pipeline.jobs.context import Context
from pytest_npu.pipeline.jobs.pairing import paired
from pytest_npu.results import Finding, Measurement, Record, Stage
from pytest_npu.tensors import Encoding, Traced

_SIDES: dict[Stage, str] = {"compile": "emulator", "quantize": "quantized", "convert": "converted"}
_EMULATION_FILE = "emulation.json"


class RecordingSurvey(Record):
    digest: str
    samples: int  # to compare


class Emulation(Record):
    stage: Stage
    samples: list[str]  # their names
    findings: list[Finding]


def survey_recording(context: Context) -> RecordingSurvey:
    arguments, available = context.order.arguments, len(context.evaluation.indices)
    with blame("device", arguments["recording"], "dumps"):
        recording = _recording(context)
        path, held, built = recording.path, recording.samples, arguments["artifact_sha256"]
        if recording.fingerprint not in (None, built):
            raise InputError(
                f"{path} is stale: it was recorded with the artifact {recording.fingerprint:.12}, "
                f"and this run built {built:.12}; record it again"
            )
        wanted = min(arguments["samples"], available)
        if held < wanted and (arguments["exactly"] or not recording.is_one_frame):
            raise InputError(
                f"{path} holds {held} sample(s), and {wanted} are wanted; record more, or set "
                f"`stages: {{device: {{samples: {held}}}}}`"
            )
        if held > available and not arguments["exactly"]:
            raise InputError(f"{path} holds {held} samples, but `evaluation` has only {available}")
    count = wanted if arguments["exactly"] else held
    return RecordingSurvey(digest=tree_digest(path), samples=count)


def _recording(context: Context) -> Recording:
    written = context.settings.device[context.order.arguments["recording"]].dumps
    return Recording(locate(context.case_folder, written), context.last_artifact.parent)


def run_emulator(context: Context) -> Emulation:
    stage, executor = context.last_executor()
    names: list[str] = []
    samples = context.samples(context.order.arguments["samples"])
    for sample, outputs in paired(executor.run, samples):
        if outputs.values.keys() != set(context.source.outputs):
            gave, has = (
                format_list(outputs.values) or "nothing",
                format_list(context.source.outputs),
            )
            raise FindingError("toolchain-error", f"the emulator gave {gave} in place of {has}")
        with (context.folder / f"{len(names)}.npys").open("wb") as file:
            known = {name: asdict(each) for name, each in outputs.encodings.items()}
            np.save(file, json.dumps([list(outputs.values), list(outputs.codes), known]))
            for array in (*outputs.values.values(), *outputs.codes.values()):
                np.save(file, array, allow_pickle=False)
        names.append(sample.name)
    emulation = Emulation(stage=stage, samples=names, findings=executor.findings())
    (context.folder / _EMULATION_FILE).write_text(emulation.model_dump_json())
    return emulation


def _emulated(context: Context, index: int) -> list[Traced]:
    with (Path(context.order.folders["emulation"]) / f"{index}.npys").open("rb") as file:
        names, coded, known = json.loads(np.lib.format.read_array(file).item())
        values, codes = ({n: np.lib.format.read_array(file) for n in of} for of in (names, coded))
    encodings = {name: Encoding(**each) for name, each in known.items()}
    return [Traced(name, values[name], codes.get(name), encodings.get(name)) for name in names]


def compare_with_board(context: Context) -> Measurement:
    stored = Path(context.order.folders["emulation"]) / _EMULATION_FILE
    emulation = Emulation.model_validate_json(stored.read_bytes())
    if (index := context.order.arguments.get("recording")) is None:
        measured = _live(context, emulation)
    else:
        with blame("device", index, "dumps"):
            measured = _compare(context, emulation, _recording(context))
    measured.findings += emulation.findings
    return measured


def _compare(context: Context, emulation: Emulation, recording: Recording) -> Measurement:
    count = len(emulation.samples)
    tally = BoardTally(_SIDES[emulation.stage], cache(context.source.graph))
    traces: Iterator[list[Traced]] | None = None
    for index, frame in enumerate(recording.frames(count)):
        outputs = _emulated(context, index)
        layers = None
        if traces or len(frame.arrays) > len(outputs) or frame.traces:
            traces = traces or _traces(context, index, count)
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


def _traces(context: Context, start: int, count: int) -> Iterator[list[Traced]]:
    _, executor = context.last_executor()
    if not executor.can_trace:
        return iter([[]] * (count - start))
    samples = (sample for index, sample in enumerate(context.samples(count)) if index >= start)
    return (layers for _, layers in paired(executor.trace, samples))


def _live(context: Context, emulation: Emulation) -> Measurement:
    order, count = context.order, len(emulation.samples)
    board, folder = context.project.boards[order.target.name], context.folder / "board"
    about = {"target": order.target.name, "toolchain": order.toolchain, **order.arguments}
    inputs = (sample.inputs for sample in context.samples(count))
    artifact = context.last_artifact
    write_request(folder, about, artifact, context.source.inputs, inputs, _emulated(context, 0))
    recordings, repeats = [], []
    for repeat in range(board.repeats):
        kept = context.folder / f"outputs-{repeat + 1}"
        run_board(board, context.project.root, folder, count, kept)
        try:
            recording = Recording(kept, artifact.parent)
            if recording.fingerprint not in (None, about["artifact_sha256"]):
                raise InputError(f"they are of another artifact, {recording.fingerprint:.12}")
            if recording.samples != count:
                raise InputError(f"there are {recording.samples} samples in place of {count}")
            repeats.append(_compare(context, emulation, recording))
        except InputError as error:
            problem = str(error).replace(str(kept), "outputs")
            raise FindingError(
                "toolchain-error", f"the board's command left no usable outputs: {problem}"
            ) from None
        recordings.append(recording)
    measured = worst_of_repeats(repeats)
    measured.findings += _unrepeatable(recordings, emulation.samples)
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
