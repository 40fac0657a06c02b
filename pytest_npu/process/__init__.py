"""Child processes, in which all native code runs."""

from pytest_npu.process.children import Children, Exit, log_tail

__all__ = ["Children", "Exit", "log_tail"]
