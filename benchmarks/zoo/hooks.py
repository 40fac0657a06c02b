"""What the zoo's cases need beyond YAML."""

import json
import os
from pathlib import Path

import numpy as np

PERSON = 1


def shows_a_person() -> list[int]:
    """Visual Wake Words' rule: some person's box covers more than 2.5% of the image."""
    coco = json.loads((Path(os.environ["NPU_CORPUS"]) / "coco-val/instances.json").read_text())
    largest: dict[int, float] = {}
    for box in coco["annotations"]:
        if box["category_id"] == PERSON:
            area = box["bbox"][2] * box["bbox"][3]
            largest[box["image_id"]] = max(largest.get(box["image_id"], 0), area)
    images = sorted(coco["images"], key=lambda image: image["file_name"])
    return [int(largest.get(i["id"], 0) > 0.025 * i["width"] * i["height"]) for i in images]


def decode_fastestdet(
    outputs: dict[str, np.ndarray], size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell holds objectness, a raw box and the class probabilities."""
    (grid,) = outputs["758"]
    rows, columns = grid.shape[1:]
    cells = grid.reshape(len(grid), -1).T
    positions = np.indices((rows, columns))[::-1].reshape(2, -1).T
    centres = (positions + np.tanh(cells[:, 1:3])) / (columns, rows) * size
    sizes = size / (1 + np.exp(-cells[:, 3:5]))
    scores = cells[:, 0].clip(0) ** 0.6 * cells[:, 5:].max(1).clip(0) ** 0.4
    return np.hstack([centres - sizes / 2, centres + sizes / 2]), scores, cells[:, 5:].argmax(1)
