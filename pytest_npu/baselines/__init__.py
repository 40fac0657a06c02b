"""Figures that a team has accepted, and what has changed since."""

from pytest_npu.baselines.comparing import compare_with_baseline
from pytest_npu.baselines.fingerprints import settings_fingerprints
from pytest_npu.baselines.updating import update_baselines

__all__ = ["compare_with_baseline", "settings_fingerprints", "update_baselines"]
