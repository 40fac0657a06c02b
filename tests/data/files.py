"""A folder of a user's data, read in this process."""

from itertools import count
from textwrap import dedent

import numpy as np
from PIL import Image

from pytest_npu.config.schema import Evaluation, Preprocess
from pytest_npu.data.dataset import Dataset
from pytest_npu.tensors import InputSpec

GREY = InputSpec("x", (1, 1, 2, 2), "float32")
PAIR = InputSpec("x", (1, 2), "float32")


class Files:
    def __init__(self, root):
        self.root = root
        self._stores = count()

    def path(self, name):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name, content):
        raw = content if isinstance(content, bytes) else dedent(content).encode()
        self.path(name).write_bytes(raw)
        return self.root / name

    def images(self, *names):
        """Each is flat, and its shade is its position among the names."""
        for shade, name in enumerate(names):
            Image.new("L", (2, 2), shade).save(self.path(name), "PNG")

    def dataset(self, data, **keys):
        store = self.root / ".stores" / str(next(self._stores))
        return Dataset(Evaluation(data=data, **keys), "evaluation", self.root, store)

    def samples(self, data, *ports, preprocess=None, **keys):
        spec = None if preprocess is None else Preprocess(**preprocess)
        return list(self.dataset(data, **keys).samples(ports, spec))

    def firsts(self, data, port=GREY, **keys):
        """The first value of each sample, which tells the samples apart."""
        return [sample.inputs["x"].flat[0] for sample in self.samples(data, port, **keys)]

    def labels(self, data, **keys):
        dataset = self.dataset(data, **keys)
        return [_plain(label) for label in dataset.labels.read(dataset.indices)]


def _plain(label):
    if isinstance(label, dict):
        return {name: value.tolist() for name, value in label.items()}
    return label.tolist()


def numbered(count):
    """Samples for PAIR, each filled with its index."""
    return np.arange(count, dtype=np.float32).repeat(2).reshape(count, 2)
