"""One verdict on the results of several runs."""

from pytest_npu.regression.gate.against import changes, lost_tests
from pytest_npu.regression.gate.demands import missing_cases, missing_targets, missing_toolchains
from pytest_npu.regression.gate.merging import merge, read_merged
from pytest_npu.regression.gate.outcomes import failures

__all__ = [
    "changes",
    "failures",
    "lost_tests",
    "merge",
    "missing_cases",
    "missing_targets",
    "missing_toolchains",
    "read_merged",
]
