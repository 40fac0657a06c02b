"""One verdict on the results of several runs."""

from pytest_npu.gate.against import changes, lost_tests
from pytest_npu.gate.demands import missing_cases, missing_targets, missing_toolchains
from pytest_npu.gate.merging import merge, read_merged
from pytest_npu.gate.outcomes import failures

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
