"""The specimen's numbers, whichever format it is written in."""

import numpy as np

from pytest_npu.tensors import Array, Tensors

CLASSES = 3
WIDTH = 6


def samples(count: int, size: int, seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % CLASSES
    images = rng.normal(0, 0.3, (count, CLASSES, size, size))
    images[np.arange(count), labels] += 1
    return images.astype(np.float32), labels


def weights(seed: int, noise: float = 0.03) -> Tensors:
    rng = np.random.default_rng(seed)
    conv = rng.normal(0, noise, (WIDTH, CLASSES, 3, 3))
    conv[np.arange(WIDTH), np.arange(WIDTH) % CLASSES, 1, 1] += 1
    found = {
        "conv.w": conv,
        "norm.scale": rng.uniform(0.9, 1.1, WIDTH),
        "norm.bias": rng.normal(0, 0.05, WIDTH),
        "norm.mean": rng.normal(0, 0.05, WIDTH),
        "norm.variance": rng.uniform(0.9, 1.1, WIDTH),
        "dense.w": np.tile(np.eye(CLASSES), 2) + rng.normal(0, noise, (CLASSES, WIDTH)),
        "dense.b": rng.normal(0, 0.02, CLASSES),
    }
    found["contrast.w"], found["contrast.b"] = -found["dense.w"], -found["dense.b"]
    return {name: value.astype(np.float32) for name, value in found.items()}
