"""Figures that a team has accepted, and what has changed since."""

from pytest_npu.baselines.updating import update_baselines

__all__ = ["update_baselines"]
