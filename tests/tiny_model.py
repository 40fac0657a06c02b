"""The specimen at its smallest, with one output."""

from pytest_npu.tools.smoke_model import onnx_form, weights

CLASSES = weights.CLASSES


def samples(count, seed):
    return weights.samples(count, 8, seed)


def classifier(seed=0, noise=0.03):
    return onnx_form.onnx_model(8, seed, contrast=False, noise=noise)
