"""Accuracy regression tests for neural networks on edge NPUs.

The public surface is the files, options and results that docs/ describes. Modules are internal.
"""
