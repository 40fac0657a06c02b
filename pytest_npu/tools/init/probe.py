"""Inspects a model and its data, and tries preprocessing presets, in a child process."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from pytest_npu.config.schema import Evaluation, Preprocess
from pytest_npu.data.arrays import ArrayFile
from pytest_npu.data.dataset import Dataset, Sample
from pytest_npu.data.folders import locate
from pytest_npu.data.preprocessing import Canvas, canvas_of, canvases
from pytest_npu.errors import InputError
from pytest_npu.models.files import about_model, open_model
from pytest_npu.models.source import Source
from pytest_npu.results.metrics import TASKS
from pytest_npu.tasks import Scorer, scorers_for
from pytest_npu.tasks.detection import cell_counts
from pytest_npu.tensors import InputSpec, Tensors, shape_text
from pytest_npu.tools.init import Draft, InitRequest

CALIBRATION_SAMPLES = 100
EVALUATION_SAMPLES = 1000
FEWEST_TO_SPLIT = 40
_CLOSE = 0.75
Keys = dict[str, Any]

_SCALINGS: list[Keys] = [{}, {"std": 255}, {"mean": 127.5, "std": 127.5}]
_MNIST = {"mean": 33.33, "std": 78.57}
_IMAGENET = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
_YOLOX = {"resize": "letterbox", "align": "top-left", "color": "bgr"}
_ULTRALYTICS = {"resize": "letterbox", "std": 255}


class Probe:
    def __init__(self, request: InitRequest, store: Path) -> None:
        self._folder, self._store = Path(request.folder), store
        self._path = locate(self._folder, request.model)
        with about_model(self._path):
            self._source: Source = open_model(self._path, request.input_shapes, None)
        self._named = _arrays_in(
            locate(self._folder, request.data), request.data, self._source.inputs
        )
        self._named |= {"labels": request.labels} if request.labels else {}
        self._notes: list[str] = []

    def draft(self) -> Draft:
        plain = self._dataset({"data": self._named["data"]})
        spec = self._image_input(plain)
        preprocess, basis = None, "The arrays fit the model as they are."
        if spec:
            preprocess, basis = first_guess(spec, canvas_of(spec, None))
        first = self._first(plain, preprocess)
        outputs = self._run(first)
        task = task_keys(outputs, first.geometry.canvas if first.geometry else None)
        if spec and "decode" in task:
            preprocess, basis = first_guess(spec, canvas_of(spec, None), task["decode"])

        evaluation = dict(self._named)
        scored = self._scored(task, preprocess)
        if scored:
            preprocess, basis = scored
        if scored or "decode" in task:
            evaluation |= task
        calibration = {"data": self._named["data"]}
        count = _split(len(plain.indices), calibration, evaluation)
        return Draft(
            signature=[
                f"in   {p.name} {p.dtype} {shape_text(p.shape)}" for p in self._source.inputs
            ]
            + [f"out  {name} {shape_text(value.shape)}" for name, value in outputs.items()],
            preprocess=preprocess,
            preprocess_basis=basis,
            calibration=calibration,
            evaluation=evaluation,
            evaluation_samples=count,
            labelled=scored is not None,
            notes=self._notes,
        )

    def _dataset(self, section: Keys) -> Dataset:
        return Dataset(Evaluation(**section), "evaluation", self._folder, self._store)

    def _first(self, data: Dataset, preprocess: Keys | None) -> Sample:
        return next(data.samples(self._source.inputs, _spec(preprocess)))

    def _run(self, sample: Sample) -> Tensors:
        with about_model(self._path):
            return self._source.run(sample.inputs)

    def _fitting(self, data: Dataset, preprocess: Keys | None) -> Sample | None:
        try:
            return self._first(data, preprocess)
        except InputError:
            return None

    def _image_input(self, data: Dataset) -> InputSpec | None:
        """The input that needs `preprocess`; none if the samples are ready for the model."""
        specs = self._source.inputs
        spec = next((spec for spec in specs if canvases(spec)), None)
        if spec is None or data.holds_image_files or not (ready := self._fitting(data, None)):
            return spec
        values = ready.inputs[spec.name]
        are_pixels = values.min() >= 0 and 1 < values.max() <= 255 and (values % 1 == 0).all()
        return spec if are_pixels and len(specs) == 1 and self._fitting(data, {}) else None

    def _scored(self, task: Keys, guess: Keys | None) -> tuple[Keys | None, str] | None:
        """Choose the preprocessing by scoring the presets. None if there are no labels."""
        section = self._named | task
        if "labels" in section:
            if not task:
                raise InputError(
                    "the task cannot be inferred from the model's outputs; omit --labels, then "
                    "add `labels`, `task` and any `decode` to the case"
                )
            return self._best_preprocess(section, guess)
        if task != {"task": "classification"}:
            return None
        try:
            return self._best_preprocess(section, guess) if self._dataset(section).labels else None
        except InputError as error:
            if error.key[1:] != ("labels",):
                raise
            self._notes.append(f"The data's own labels are not used: {error}.")
            return None

    def _best_preprocess(self, section: Keys, guess: Keys | None) -> tuple[Keys | None, str]:
        data, task = self._dataset(section), TASKS[section["task"]]
        metric = task.main_metric
        choices: list[Keys | None] = [guess]
        if guess:
            choices += [one for one in usual_choices(guess)[1:] if self._fitting(data, one)]
        for count in sorted({min(n, len(data.indices)) for n in task.init_samples}):
            trial = section | {"seed": 0, "samples": count}
            scorers = [self._trial(trial, choice) for choice in choices]
            scores = [scorer.metrics()[metric] for scorer in scorers]
            best = int(np.argmax(scores))
            chosen, least = choices[best], scores[best] * _CLOSE
            choices = [one for one, score in zip(choices, scores, strict=True) if score >= least]
            if len(choices) == 1:
                break
        if evidence := scorers[best].at_chance():
            self._notes.append(
                f"The model is no better than chance ({evidence}), so quantize will fail. "
                "Check `preprocess` and the labels."
            )
        basis = "The best of the usual choices" if guess else "The arrays fit the model as they are"
        basis += f": {metric} {scores[best]:.2f} on {count} samples."
        if len(choices) > 1:
            basis += " Others came close: check it against the model's training."
        return chosen, basis

    def _trial(self, section: Keys, preprocess: Keys | None) -> Scorer:
        data = self._dataset(section)
        assert data.labels is not None
        (scorer,) = scorers_for(Evaluation(**section), data.labels, self._folder)
        samples = data.samples(self._source.inputs, _spec(preprocess))
        for sample, label in zip(samples, data.labels.read(data.indices), strict=True):
            outputs = self._run(sample)
            scorer.add(sample, outputs, outputs, label)
        return scorer


def _spec(preprocess: Keys | None) -> Preprocess | None:
    return None if preprocess is None else Preprocess(**preprocess)


def _split(count: int, calibration: Keys, evaluation: Keys) -> int:
    """Split the samples between the two sections, and return the number for `evaluation`."""
    if count < FEWEST_TO_SPLIT:
        return count
    taken = min(CALIBRATION_SAMPLES, count // 2)
    calibration |= {"seed": 0, "samples": taken}
    evaluation |= {"seed": 0, "skip": taken}
    if count - taken > EVALUATION_SAMPLES:
        evaluation["samples"] = EVALUATION_SAMPLES
    return min(count - taken, EVALUATION_SAMPLES)


def _arrays_in(path: Path, written: str, specs: list[InputSpec]) -> Keys:
    """Find the arrays of an .npz given with no key: one per input, or samples and labels."""
    if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
        return {"data": written}
    with zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
    if len(specs) > 1 and all(spec.name in keys for spec in specs):
        return {"data": {spec.name: f"{written}#{spec.name}" for spec in specs}}
    labels = [
        key
        for key in keys
        if re.fullmatch(r"y|labels?|masks?", key.lower()) or len(ArrayFile(path, key).shape) == 1
    ]
    rest = [key for key in keys if key not in labels]
    if len(labels) == len(rest) == 1:
        return {"data": f"{written}#{rest[0]}", "labels": f"{written}#{labels[0]}"}
    return {"data": written}


def task_keys(outputs: Tensors, canvas: Canvas | None) -> Keys:
    """The `evaluation` keys of the task that the outputs' shapes suggest, if any."""
    scores = [name for name, value in outputs.items() if value.squeeze().ndim == 1]
    if scores:
        return {"task": "classification"} | ({"output": scores[0]} if len(outputs) > 1 else {})
    if canvas is None or len(outputs) > 1:
        return {}
    shape, cells = next(iter(outputs.values())).shape, cell_counts(canvas)[2:]
    if len(shape) == 4:
        return {"task": "segmentation"}
    if len(shape) == 3 and shape[1] in cells and shape[2] > 5:
        return {"task": "detection", "decode": "yolox"}
    if len(shape) == 3 and shape[1] / 3 in cells and shape[2] > 5:
        return {"task": "detection", "decode": "yolov5"}
    if len(shape) == 3 and shape[2] in cells and shape[1] > 4:
        return {"task": "detection", "decode": "yolov8"}
    return {}


def first_guess(spec: InputSpec, canvas: Canvas, decoder: str | None = None) -> tuple[Keys, str]:
    """Guess a `preprocess` section, with a sentence that explains the guess."""
    keys: Keys = {"resize": "stretch", "color": "rgb"}
    basis = "A guess: pixels go in as 0 to 255. Check it against the model's training."
    if decoder:
        keys |= _YOLOX if decoder == "yolox" else _ULTRALYTICS
        basis = f"A guess: the default of {decoder}. Check it against the model's training."
    if canvas.channels == 1:
        keys["color"] = "gray"
    if spec.encoding:
        low, high = spec.encoding.real_range
        keys["mean"] = round(-low / (high - low) * 255, 3)
        keys["std"] = round(255 / (high - low), 3)
        basis = "Pixels are spread over the range of the model's quantized input."
    defaults = (("mean", 0), ("std", 1))
    return {key: value for key, value in keys.items() if (key, value) not in defaults}, basis


def usual_choices(guess: Keys) -> list[Keys]:
    """The guess first, then the same geometry with other colour orders and scalings."""
    grey = guess["color"] == "gray"
    geometry = {key: guess[key] for key in ("resize", "align") if key in guess}
    choices = [
        geometry | {"color": colour} | scaling
        for colour in (["gray"] if grey else ["rgb", "bgr"])
        for scaling in [*_SCALINGS, _MNIST if grey else _IMAGENET]
    ]
    return [guess, *(choice for choice in choices if choice != guess)]
