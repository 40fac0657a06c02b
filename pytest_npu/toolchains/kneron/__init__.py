"""Kneron's toolchain, `ktc`: ONNX, BIE and NEF."""

from pytest_npu.toolchains.kneron.toolchain import Kneron

__all__ = ["Kneron"]
