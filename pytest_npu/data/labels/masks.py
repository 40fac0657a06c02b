"""Masks from a folder, each named after its sample."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_npu.data.arrays import load_whole
from pytest_npu.data.folders import only_samples
from pytest_npu.data.images import SUFFIXES, read_mask
from pytest_npu.data.labels.base import Labels, pair_files
from pytest_npu.data.sources import FileItems, Item


class MaskFiles(Labels):
    def __init__(self, files: list[Path], root: Path, samples: FileItems) -> None:
        own = set(samples.files)  # masks may lie beside their images
        masks = [file for file in only_samples(files) if file not in own]
        self._files = pair_files(masks, root, samples)

    def has(self, index: int) -> bool:
        return index in self._files

    def read(self, indices: Sequence[int]) -> Iterator[Item]:
        for path in map(self._files.__getitem__, indices):
            yield read_mask(path) if path.suffix.lower() in SUFFIXES else load_whole(path)
