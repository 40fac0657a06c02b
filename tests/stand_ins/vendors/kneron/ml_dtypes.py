"""Keeps a new onnx from loading its exotic number types, which takes seconds in each process.

The onnx in Kneron's image has none of them either.
"""

import numpy as np


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return np.void
