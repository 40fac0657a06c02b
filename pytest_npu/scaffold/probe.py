"""Looks at a model and its data, in a child process."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from pytest_npu.cases.schema import Evaluation, Preprocess
from pytest_npu.data.arrays import ArrayFile
from pytest_npu.data.dataset import Dataset
from pytest_npu.data.folders import locate
from pytest_npu.data.preprocessing import canvas_of, canvases
from pytest_npu.errors import InputError
from pytest_npu.models.files import about_model, open_model
from pytest_npu.models.source import Source
from pytest_npu.scaffold.draft import Draft, Wish
from pytest_npu.tasks.classification import Classification
from pytest_npu.tensors import Port, shape_text

CALIBRATION_SAMPLES = 100
FEWEST_TO_SPLIT = 40
TRIAL_SAMPLES = 100
_USUAL_SCALINGS: dict[int, list[dict[str, Any]]] = {
    1: [{}, {"std": 255}, {"mean": 127.5, "std": 127.5}, {"mean": 33.33, "std": 78.57}],
    3: [
        {},
        {"std": 255},
        {"mean": 127.5, "std": 127.5},
        {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]},
    ],
}


class Probe:
    def __init__(self, wish: Wish, store: Path) -> None:
        self._folder, self._store = Path(wish.folder), store
        path = locate(self._folder, wish.model)
        with about_model(path):
            self._source: Source = open_model(path, wish.input_shapes, None)
        self._path = path
        self._named = _arrays_in(locate(self._folder, wish.data), wish.data, self._source.inputs)
        self._named |= {"labels": wish.labels} if wish.labels else {}

    def draft(self) -> Draft:
        plain = self._dataset({"data": self._named["data"]})
        preprocess, basis = self._plain_preprocess(plain)
        first = next(plain.samples(self._source.inputs, _spec(preprocess)))
        with about_model(self._path):
            outputs = self._source.run(first.inputs)

        evaluation = dict(self._named)
        scores = [name for name, value in outputs.items() if value.squeeze().ndim == 1]
        labelled = False
        if scores and (len(outputs) == 1 or "labels" in evaluation):
            task = {"task": "classification"} | ({"output": scores[0]} if len(outputs) > 1 else {})
            try:
                if labelled := self._dataset(evaluation | task).labels is not None:
                    preprocess, basis = self._best_preprocess(evaluation | task, preprocess)
                    evaluation |= task
            except InputError:
                if "labels" in evaluation:
                    raise
                labelled = False  # its folders are not this model's classes
        elif "labels" in evaluation:
            raise InputError(
                "init sets up labels for classifiers only; leave --labels out, then add `labels` "
                "and `task` to the case"
            )

        calibration, count = {"data": self._named["data"]}, len(plain.indices)
        if count >= FEWEST_TO_SPLIT:
            taken = min(CALIBRATION_SAMPLES, count // 2)
            calibration |= {"seed": 0, "samples": taken}
            evaluation |= {"seed": 0, "skip": taken}
            count -= taken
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
            labelled=labelled,
        )

    def _dataset(self, section: dict[str, Any]) -> Dataset:
        return Dataset(Evaluation(**section), "evaluation", self._folder, self._store)

    def _plain_preprocess(self, data: Dataset) -> tuple[dict[str, Any] | None, str]:
        port = next((port for port in self._source.inputs if canvases(port)), None)
        if port is None or not self._holds_images(data):
            return None, "The arrays fit the model as they are."
        colour = "gray" if canvas_of(port, None).channels == 1 else "rgb"
        found: dict[str, Any] = {"resize": "stretch", "color": colour}
        if port.encoding is None:
            return (
                found,
                "A guess: pixels go in as 0 to 255. Check it against the model's training.",
            )
        low, high = port.encoding.real_range
        found |= {
            "mean": round(-low / (high - low) * 255, 3) + 0,
            "std": round(255 / (high - low), 3),
        }
        return found, "Pixels are spread over the range of the model's quantized input."

    def _holds_images(self, data: Dataset) -> bool:
        ports = self._source.inputs
        try:
            sample = next(data.samples(ports, None))
        except InputError:
            return True
        if sample.name.lower().endswith((".npy", ".npz")) or sample.name.startswith("sample "):
            values = sample.inputs[ports[0].name]
            is_pixels = values.min() >= 0 and values.max() > 1 and (values == np.rint(values)).all()
            return bool(is_pixels and len(ports) == 1 and len(ports[0].shape) == 4)
        return True

    def _best_preprocess(
        self, evaluation: dict[str, Any], plain: dict[str, Any] | None
    ) -> tuple[dict[str, Any] | None, str]:
        """With labels there is no need to guess: the usual choices can be scored."""
        count = min(len(self._dataset(evaluation).indices), TRIAL_SAMPLES)
        trial = evaluation | {"seed": 0, "samples": count}
        if plain is None:
            return (
                None,
                f"The arrays fit the model as they are: top-1 {self._top1(trial, None):.2f}.",
            )
        grey = plain["color"] == "gray"
        candidates = [plain] + [
            {"resize": "stretch", "color": colour, **scaling}
            for colour in (["gray"] if grey else ["rgb", "bgr"])
            for scaling in _USUAL_SCALINGS[1 if grey else 3]
        ]
        scores = [self._top1(trial, candidate) for candidate in candidates]
        best = candidates[int(np.argmax(scores))]
        return best, f"The best of the usual choices: top-1 {max(scores):.2f} on {count} samples."

    def _top1(self, section: dict[str, Any], preprocess: dict[str, Any] | None) -> float:
        data = self._dataset(section)
        assert data.labels is not None
        scorer = Classification(Evaluation(**section), data.labels)
        samples = data.samples(self._source.inputs, _spec(preprocess))
        for sample, label in zip(samples, data.labels.read(data.indices), strict=True):
            outputs = self._source.run(sample.inputs)
            scorer.add(sample, outputs, outputs, label)
        return scorer.metrics()["top1"]


def _spec(preprocess: dict[str, Any] | None) -> Preprocess | None:
    return None if preprocess is None else Preprocess(**preprocess)


def _arrays_in(path: Path, written: str, ports: list[Port]) -> dict[str, Any]:
    """In an .npz given without a key: an array for each input, or samples and their labels."""
    if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
        return {"data": written}
    with zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
    if len(ports) > 1 and all(port.name in keys for port in ports):
        return {"data": {port.name: f"{written}#{port.name}" for port in ports}}
    flat = [key for key in keys if len(ArrayFile(path, key).shape) == 1]
    rest = [key for key in keys if key not in flat]
    if len(flat) == len(rest) == 1:
        return {"data": f"{written}#{rest[0]}", "labels": f"{written}#{flat[0]}"}
    return {"data": written}


def warm_up() -> None:
    """There is only one child."""


def main(argv: list[str]) -> int:
    folder = Path(argv[0])
    wish = Wish.model_validate_json((folder / "wish.json").read_text())
    try:
        reply: object = Probe(wish, folder / "from-hooks").draft().model_dump()
    except InputError as error:
        reply = str(error)
    (folder / "reply.json").write_text(json.dumps(reply))
    return 0
