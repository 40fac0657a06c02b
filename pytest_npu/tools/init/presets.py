"""Preprocessing presets, and the tasks that usual output shapes indicate."""

from typing import Any

from pytest_npu.data.preprocessing import Canvas
from pytest_npu.tasks.decoders import cell_counts
from pytest_npu.tensors import InputSpec, Tensors

Keys = dict[str, Any]

_SCALINGS: list[Keys] = [{}, {"std": 255}, {"mean": 127.5, "std": 127.5}]
_MNIST = {"mean": 33.33, "std": 78.57}
_IMAGENET = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
_YOLOX = {"resize": "letterbox", "align": "top-left", "color": "bgr"}
_ULTRALYTICS = {"resize": "letterbox", "std": 255}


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
