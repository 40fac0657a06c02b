"""The job as a team would script it: quantize with onnxruntime, and score both models.

python benchmarks/by_hand.py fastestdet|deeplabv3 [EVALUATION_SAMPLES]

It uses nothing of pytest-npu's. speed.py takes its CPU time for a yardstick.
"""

import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime import quantization
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from zoo.hooks import decode_fastestdet

CORPUS = Path(os.environ["NPU_CORPUS"])
IMAGES = sorted((CORPUS / "coco-val/images").iterdir())
Run = Callable[[np.ndarray], np.ndarray]


class OneThread(ort.SessionOptions):
    """The calibrator has no setting for this."""

    def __init__(self) -> None:
        super().__init__()
        self.intra_op_num_threads, self.log_severity_level = 1, 3


def pixels(path: Path, size: int) -> np.ndarray:
    image = Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
    return np.asarray(image, np.float32)[None]


def fastestdet_input(path: Path) -> np.ndarray:
    return np.ascontiguousarray(pixels(path, 352)[..., ::-1].transpose(0, 3, 1, 2) / 255)


def deeplab_input(path: Path) -> np.ndarray:
    return np.ascontiguousarray(pixels(path, 257).transpose(0, 3, 1, 2) / 127.5 - 1)


def mean_ap(run: Run, count: int) -> float:
    coco = COCO(CORPUS / "coco-val/instances.json")
    images, categories = {i["file_name"]: i for i in coco.imgs.values()}, sorted(coco.cats)
    found, paths = [], IMAGES[50:][:count]
    for path in paths:
        image = images[path.name]
        outputs, size = {"758": run(fastestdet_input(path))}, (image["width"], image["height"])
        corners, scores, classes = decode_fastestdet(outputs, size)
        boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
        order = np.argsort(-scores)[: np.count_nonzero(scores > 0.01)]
        overlap = coco_mask.iou(boxes[order], boxes[order], [0] * len(order))
        alive, kept = np.ones(len(order), bool), 0
        for rank, i in enumerate(order):
            if alive[rank] and (kept := kept + 1) <= 100:
                alive &= (overlap[rank] <= 0.45) | (classes[order] != classes[i])
                found.append([image["id"], *boxes[i], scores[i], categories[classes[i]]])
    evaluation = COCOeval(coco, coco.loadRes(np.array(found)), "bbox")
    evaluation.params.imgIds = [images[path.name]["id"] for path in paths]
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


def mean_iou(run: Run, count: int) -> float:
    masks = {path: CORPUS / f"coco-val/masks-voc21/{path.stem}.png" for path in IMAGES[50:]}
    confusion = np.zeros(21 * 21, int)
    for path in [path for path, mask in masks.items() if mask.exists()][:count]:
        mask = Image.open(masks[path])
        classes = run(deeplab_input(path))[0].argmax(0).astype(np.uint8)
        predicted = np.asarray(Image.fromarray(classes).resize(mask.size, Image.Resampling.NEAREST))
        true = np.asarray(mask).astype(int)
        confusion += np.bincount((21 * true + predicted)[true < 21], minlength=21 * 21)
    confusion = confusion.reshape(21, 21)
    union = confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
    return (confusion.diagonal()[union > 0] / union[union > 0]).mean()


MODELS = {
    "fastestdet": ("fastestdet/FastestDet.onnx", fastestdet_input, mean_ap),
    "deeplabv3": ("deeplabv3/deeplabv3_257.onnx", deeplab_input, mean_iou),
}


class Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds: Iterator[dict[str, np.ndarray]]) -> None:
        self._feeds = feeds

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def runner(path: Path, name: str) -> Run:
    options = OneThread()
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = ort.InferenceSession(path, options)
    return lambda x: session.run(None, {name: x})[0]


def main(model_name: str, count: str = "1000") -> None:
    file, prepare, score = MODELS[model_name]
    ort.SessionOptions = OneThread
    model = onnx.version_converter.convert_version(onnx.load(CORPUS / file), 13)
    name = model.graph.input[0].name
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        plain, quantized = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, plain)
        reader = Reader({name: prepare(path)} for path in IMAGES[:50])
        quantization.quantize_static(plain, quantized, reader, per_channel=True)
        scores = [score(runner(path, name), int(count)) for path in (plain, quantized)]
    print("float {:.3f}, int8 {:.3f}".format(*scores))


if __name__ == "__main__":
    main(*sys.argv[1:])
