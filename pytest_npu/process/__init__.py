"""Child processes, in which all native code runs."""

from pytest_npu.process.children import Children
from pytest_npu.process.ending import Exit
from pytest_npu.process.logs import log_tail

__all__ = ["Children", "Exit", "log_tail"]
