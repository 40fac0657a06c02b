"""Inspects a model and its data, in a child process."""

import re
import zipfile
from pathlib import Path

import numpy as np

from pytest_npu.config.schema import Evaluation, Preprocess
from pytest_npu.data.arrays import ArrayFile
from pytest_npu.data.dataset import Dataset, Sample
from pytest_npu.data.folders import locate
from pytest_npu.data.preprocessing import canvas_of, canvases
from pytest_npu.errors import InputError
from pytest_npu.models.files import about_model, open_model
from pytest_npu.models.source import Source
from pytest_npu.results.metrics import TASKS
from pytest_npu.tasks import Scorer, scorers_for
from pytest_npu.tensors import InputSpec, Tensors, shape_text
from pytest_npu.tools.init import Draft, InitRequest
from pytest_npu.tools.init.presets import Keys, first_guess, task_keys, usual_choices

CALIBRATION_SAMPLES = 100
EVALUATION_SAMPLES = 1000
FEWEST_TO_SPLIT = 40
_CLOSE = 0.75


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
