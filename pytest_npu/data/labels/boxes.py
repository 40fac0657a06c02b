"""Boxes from COCO JSON and from YOLO text files.

A label has `boxes` (x1, y1, x2, y2) and `classes`. It may have `crowd`, the `size` of the image
that its pixels refer to, or `relative` if its boxes are fractions of the image.
"""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from pytest_npu.config.documents import read_text
from pytest_npu.data.folders import files_under, normal
from pytest_npu.data.labels.base import InMemory, Labels, as_files, pair_by_name, pair_files
from pytest_npu.data.sources import FileItems, Item, Items
from pytest_npu.errors import InputError, suggest
from pytest_npu.tensors import Tensors


def read_boxes(
    path: Path, part: str | None, samples: Items, names: list[str] | None
) -> Labels | None:
    if path.suffix.lower() == ".json":
        return coco_labels(path, as_files(samples, path), names)
    return yolo_labels(path, as_files(samples, path), names) if path.is_dir() else None


def coco_labels(path: Path, samples: FileItems, names: list[str] | None) -> Labels:
    try:
        return _coco_labels(path, json.loads(read_text(path)), samples, names)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except KeyError as error:
        raise InputError(f"{path} is not in COCO's format: {error} is missing") from None
    except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is not in COCO's format: {error}") from None


def _identity(value: Any) -> str:
    """7, 7.0 and "7" are one id."""
    return str(value).removesuffix(".0")


def _whole(value: Any) -> int:
    return int(_identity(value))


def _coco_labels(path: Path, coco: Any, samples: FileItems, names: list[str] | None) -> Labels:
    for kind in ("images", "categories"):
        for identity, count in Counter(_identity(entry["id"]) for entry in coco[kind]).items():
            if count > 1:
                raise InputError(f"{path}: {count} {kind} have the id {identity}")
    categories = {_whole(entry["id"]): normal(str(entry["name"])) for entry in coco["categories"]}
    order = sorted(categories)
    by_image = defaultdict(list)
    for annotation in coco["annotations"]:
        by_image[_identity(annotation["image_id"])].append(annotation)
    if strays := by_image.keys() - {_identity(image["id"]) for image in coco["images"]}:
        raise InputError(
            f"{path}: annotations refer to image {min(strays)}, which it does not list"
        )

    def class_of(category: int) -> int:
        if category not in categories:
            raise InputError(f"{path}: annotations use category {category}, which it does not list")
        if names is None:
            return order.index(category)
        if (name := categories[category]) not in names:
            raise InputError(f"{path}: '{name}' is not in `classes`; {suggest(name, names)}")
        return names.index(name)

    entries = [(image["file_name"], f"image {image['id']} of {path}") for image in coco["images"]]
    labels: dict[int, Item] = {}
    for index, number in pair_by_name(entries, samples).items():
        image = coco["images"][number]
        objects = by_image[_identity(image["id"])]
        boxes = np.array([entry["bbox"] for entry in objects], np.float64).reshape(len(objects), 4)
        if not np.isfinite(boxes).all() or (boxes[:, 2:] < 0).any():
            raise InputError(f"{entries[number][1]} has a bbox that is not [x, y, width, height]")
        boxes[:, 2:] += boxes[:, :2]
        labels[index] = label = {
            "boxes": boxes,
            "classes": np.array([class_of(_whole(entry["category_id"])) for entry in objects], int),
            "crowd": np.array([int(entry.get("iscrowd") or 0) for entry in objects], bool),
        }
        if image.get("width") and image.get("height"):
            label["size"] = np.array([image["width"], image["height"]], np.float64)
    return InMemory(labels, names or [categories[key] for key in order], guessed=names is None)


def yolo_labels(root: Path, samples: FileItems, names: list[str] | None) -> Labels:
    """Read YOLO labels. By YOLO's convention, an image with no file has no objects."""
    files = [file for file in files_under(root) if file.suffix.lower() == ".txt"]
    paired = pair_files(files, root, samples)
    if not paired:
        raise InputError(f"{root} has no .txt file that is named after a sample")
    unused = {normal(file.stem).casefold(): file for file in set(files) - set(paired.values())}
    for index, sample in enumerate(samples.files):
        near = None if index in paired else unused.get(normal(sample.stem).casefold())
        if near and normal(near.stem) != normal(sample.stem):
            raise InputError(
                f"{near} does not label {sample}: their names differ in upper and lower case"
            )
    labels: dict[int, Item] = {i: _yolo_boxes(paired.get(i)) for i in range(len(samples))}
    return InMemory(labels, names, guessed=False)


def _yolo_boxes(path: Path | None) -> Tensors:
    rows = []
    for number, line in enumerate(read_text(path).split("\n") if path else [], 1):
        try:
            row = [float(word) for word in line.split()]
        except ValueError:
            row = [-1]
        if (
            len(row) == 5
            and row[0].is_integer()
            and 0 <= row[0] < 2**31
            and all(-0.01 <= v <= 1.01 for v in row[1:])
            and min(row[3:]) >= 0
        ):
            rows.append(row)
        elif row:
            raise InputError(
                f"{path}:{number}: expected 'class x y width height', the last four as fractions "
                f"of the image, not '{line.strip():.60}'"
            )
    table = np.array(rows).reshape(-1, 5)
    centres, sizes = table[:, 1:3], table[:, 3:]
    return {
        "boxes": np.hstack([centres - sizes / 2, centres + sizes / 2]),
        "classes": table[:, 0].astype(int),
        "relative": np.asarray(True),
    }
