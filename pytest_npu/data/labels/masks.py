"""Masks from a folder, each named after its sample."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_npu.data.arrays import load_whole
from pytest_npu.data.folders import files_under, only_samples
from pytest_npu.data.images import SUFFIXES, read_mask
from pytest_npu.data.labels.base import Labels, as_files, pair_files
from pytest_npu.data.sources import FileItems, Item, Items


def read_masks(
    path: Path, part: str | None, samples: Items, names: list[str] | None
) -> Labels | None:
    return MaskFiles(files_under(path), path, as_files(samples, path)) if path.is_dir() else None


class MaskFiles(Labels):
    def __init__(self, files: list[Path], root: Path, samples: FileItems) -> None:
        own = set(samples.files)  # masks may be in the same folder as their images
        masks = [file for file in only_samples(files) if file not in own]
        self._files = pair_files(masks, root, samples)

    def has(self, index: int) -> bool:
        return index in self._files

    def read(self, indices: Sequence[int]) -> Iterator[Item]:
        for path in map(self._files.__getitem__, indices):
            yield read_mask(path) if path.suffix.lower() in SUFFIXES else load_whole(path)
