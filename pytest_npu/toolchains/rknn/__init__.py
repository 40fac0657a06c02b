"""Rockchip's RKNN-Toolkit2."""

from pytest_npu.toolchains.rknn.toolchain import Rknn

__all__ = ["Rknn"]
