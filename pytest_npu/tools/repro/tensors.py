"""Writes the models, inputs and outputs of a reproduction."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pytest_npu.devices.matching import saved_names
from pytest_npu.models.files import open_model
from pytest_npu.pipeline.job import Workspace
from pytest_npu.pipeline.jobs.opening import OpenSamples
from pytest_npu.tensors import Tensors, Traced
from pytest_npu.tools.repro.cutting import Cutter, cutter_for
from pytest_npu.tools.repro.jobs import Cut, CutPart
from pytest_npu.tools.repro.outline import Part

CountedSamples = tuple[int, Iterable[Tensors]]
"""How many there are, and a stream of them."""


def cut_part(job: CutPart, workspace: Workspace) -> Cut:
    evaluation = OpenSamples(job.evaluation, workspace)
    cutter = cutter_for(evaluation.source, evaluation.model_path)
    calibration = OpenSamples(job.calibration, workspace) if job.calibration else None
    return write_part(
        cutter,
        job.part,
        job.folder,
        part_inputs(job.part, cutter, calibration) if calibration else None,
        part_inputs(job.part, cutter, evaluation, job.samples),
    )


def write_part(
    cutter: Cutter,
    part: Part,
    folder: Path,
    calibration: CountedSamples | None,
    evaluation: CountedSamples,
) -> Cut:
    path = folder / f"model.{cutter.outline.format}"
    path.write_bytes(cutter.cut(part))
    files, shapes = _write_inputs(folder, "evaluation", *evaluation)
    cut = Cut(model=path.name, evaluation=files)
    if cutter.outline.format == "tflite":  # its sizes may be dynamic still
        cut.model = {"path": path.name, "input_shapes": shapes}
    if calibration:
        cut.calibration = _write_inputs(folder, "calibration", *calibration)[0]
    return cut


def _write_inputs(
    folder: Path, section: str, count: int, samples: Iterable[Tensors]
) -> tuple[dict[str, Any], dict[str, list[int]]]:
    stream = iter(samples)
    first = next(stream)
    (folder / section).mkdir()
    files = {name: f"{section}/{stem}.npy" for name, stem in saved_names(list(first)).items()}
    arrays = {
        name: np.lib.format.open_memmap(folder / files[name], "w+", a.dtype, (count, *a.shape))
        for name, a in first.items()
    }
    for index, sample in enumerate(chain([first], stream)):
        for name, array in arrays.items():
            array[index] = sample[name]
    return {"data": files}, {name: list(array.shape) for name, array in first.items()}


def part_inputs(
    part: Part, cutter: Cutter, data: OpenSamples, count: int | None = None
) -> CountedSamples:
    """The part's inputs, as the source model computes them."""

    def inputs() -> Iterator[Tensors]:
        whole, before = cutter.outline.whole(), None
        if inner := [name for name in part.inputs if name not in whole.inputs]:
            path = data.folder / f"before.{cutter.outline.format}"
            path.write_bytes(cutter.cut(whole.model_copy(update={"outputs": inner})))
            before = open_model(path, {spec.name: spec.shape for spec in data.source.inputs}, None)
        for sample in data.inputs(count):
            known = sample | before.run(sample) if before else sample
            yield {name: known[name] for name in part.inputs}

    return len(data.dataset.indices[:count]), inputs()


def write_outputs(folder: Path, sample: int, sides: Mapping[str, Sequence[Traced]]) -> None:
    """Save outputs in the layout that `diff` reads, both as real and as quantized values."""
    for side, tensors in sides.items():
        stems = saved_names([tensor.name for tensor in tensors])
        for tensor in tensors:
            for name, array in ((side, tensor.real), (f"{side}_codes", tensor.codes)):
                if array is not None:
                    (place := folder / name / str(sample)).mkdir(parents=True, exist_ok=True)
                    np.save(place / f"{stems[tensor.name]}.npy", array)
