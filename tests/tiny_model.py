"""The smoke-test model at its smallest, with one output."""

from pytest_npu.tools import smoke_model

CLASSES = smoke_model.CLASSES


def samples(count, seed):
    return smoke_model.samples(count, 8, seed)


def classifier(seed=0, noise=0.03):
    return smoke_model.onnx_model(8, seed, contrast=False, noise=noise)
