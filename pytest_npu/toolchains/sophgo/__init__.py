"""Sophgo's TPU-MLIR."""

from pytest_npu.toolchains.sophgo.toolchain import Sophgo

__all__ = ["Sophgo"]
