"""Baselines: the stored metrics that later runs are compared with."""

from pytest_npu.regression.baselines.comparing import compare_with_baseline
from pytest_npu.regression.baselines.file import update_baselines
from pytest_npu.regression.baselines.fingerprints import settings_fingerprints

__all__ = ["compare_with_baseline", "settings_fingerprints", "update_baselines"]
