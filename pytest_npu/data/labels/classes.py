"""Class labels from lists, CSV files and folder names."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pytest_npu.data.folders import is_clutter, normal
from pytest_npu.data.labels.base import InMemory, Labels, check_count, pair_by_name
from pytest_npu.data.sources import FileItems, Item, Items
from pytest_npu.data.tables import Row
from pytest_npu.errors import InputError, suggest

_WHOLE_NUMBER = re.compile(r"\+?(-?[0-9]{1,15})([.,]0{1,2})?")


def table_labels(rows: list[Row], samples: Items, names: list[str] | None) -> Labels:
    if not any(row.file for row in rows):
        check_count(rows[0].place.rpartition(":")[0], len(rows), len(samples))
        chosen = dict(enumerate(rows))
    elif nameless := [row for row in rows if not row.file]:
        raise InputError(f"{nameless[0].place}: '{nameless[0].label}' names no image or .npy file")
    elif not isinstance(samples, FileItems):
        raise InputError(f"{rows[0].place} names a file, but the samples are not files")
    elif samples.rows == rows:
        chosen = dict(enumerate(rows))
    else:
        pairs = pair_by_name([(row.file or "", row.place) for row in rows], samples)
        chosen = {index: rows[number] for index, number in pairs.items()}
    texts = {index: (row.label, row.place) for index, row in chosen.items() if row.label}
    return _indexed(texts, [row.label for row in rows if row.label], names)


def folder_labels(root: Path, samples: FileItems, names: list[str] | None) -> Labels:
    texts = {}
    for index, file in enumerate(samples.files):
        if not file.is_relative_to(root):
            raise InputError(f"{file} is not under {root}, whose folders would name its class")
        if len(parts := file.relative_to(root).parts) > 1:
            texts[index] = parts[0], str(root / parts[0])
    folders = [path.name for path in root.iterdir() if path.is_dir() and not is_clutter(path.name)]
    return _indexed(texts, folders, names)


def _indexed(
    texts: Mapping[int, tuple[str, str]], vocabulary: Sequence[str], names: list[str] | None
) -> Labels:
    """Numbers are class indices. Names count in the order of `classes`, or else sorted."""
    numeric = [word for word in vocabulary if _WHOLE_NUMBER.fullmatch(word)]
    guessed = names is None and len(numeric) < len(vocabulary)
    if guessed and len(numeric) > len(vocabulary) / 2:
        odd = next((t for t in texts.values() if not _WHOLE_NUMBER.fullmatch(t[0])), None)
        if odd:
            raise InputError(f"{odd[1]}: '{odd[0]}' is not a class index, as the other labels are")
        guessed = False
    if guessed:
        names = sorted(set(map(normal, vocabulary)))

    def index_of(text: str, place: str) -> Item:
        if names and normal(text) in names:
            if names.count(normal(text)) > 1:
                raise InputError(f"{place}: `classes` names '{text}' more than once")
            return np.asarray(names.index(normal(text)))
        if number := _WHOLE_NUMBER.fullmatch(text):
            return np.asarray(int(number[1]))
        raise InputError(f"{place}: unknown class '{text}'; {suggest(text, names or [])}")

    return InMemory({index: index_of(*text) for index, text in texts.items()}, names, guessed)
