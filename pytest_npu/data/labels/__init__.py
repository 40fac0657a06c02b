"""Finds the reader for a case's `labels`."""

from pathlib import Path

from pytest_npu.config.schema import HOOK, Evaluation
from pytest_npu.data import tables
from pytest_npu.data.folders import exists, files_under, locate
from pytest_npu.data.labels.base import ByPosition, Labels, class_names
from pytest_npu.data.labels.boxes import coco_labels, yolo_labels
from pytest_npu.data.labels.classes import folder_labels, table_labels
from pytest_npu.data.labels.masks import MaskFiles
from pytest_npu.data.sources import FileItems, Items, open_items, split_fragment
from pytest_npu.errors import InputError, blame

__all__ = ["Labels", "open_labels"]


def open_labels(spec: Evaluation, samples: Items, folder: Path, store: Path) -> Labels | None:
    with blame("evaluation", "classes"):
        names = class_names(locate(folder, spec.classes)) if spec.classes else None
    task = spec.effective_task
    if spec.labels is None:
        return _implied(samples, names) if task == "classification" else None
    path, part = split_fragment(spec.labels, folder)
    suffix = path.suffix.lower()
    if HOOK.fullmatch(spec.labels) or suffix in (".npy", ".npz"):
        items = open_items(spec.labels, folder, store, ("evaluation", "labels"))
        return ByPosition(items, spec.labels, len(samples), names)
    if not exists(path):
        raise InputError(f"{path} does not exist")
    if suffix in tables.SUFFIXES and task in ("classification", None):
        return table_labels(tables.read_table(path, part), samples, names, any_number=task is None)
    if not isinstance(samples, FileItems):
        raise InputError(f"the labels in {path} go by file name, but the samples are not files")
    if task == "detection" and suffix == ".json":
        return coco_labels(path, samples, names)
    if task == "detection" and path.is_dir():
        return yolo_labels(path, samples, names)
    if task == "segmentation" and path.is_dir():
        return MaskFiles(files_under(path), path, samples)
    if task == "classification" and path.is_dir():
        return folder_labels(path, samples, names)
    raise InputError(
        f"{path} is no kind of labels for {task or 'a metric of your own'}; set `task`"
    )


def _implied(samples: Items, names: list[str] | None) -> Labels | None:
    """A list that has labels beside its files, or a folder for each class."""
    if not isinstance(samples, FileItems):
        return None
    if samples.rows is not None:
        has_labels = any(row.label for row in samples.rows)
        return table_labels(samples.rows, samples, names) if has_labels else None
    in_subfolders = any(file.parent != samples.root for file in samples.files)
    return folder_labels(samples.root, samples, names) if in_subfolders else None
