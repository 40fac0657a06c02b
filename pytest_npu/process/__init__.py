"""Child processes, in which all native code runs."""

from pytest_npu.process.ending import Exit
from pytest_npu.process.fork_client import ForkServer
from pytest_npu.process.logs import log_tail

__all__ = ["Exit", "ForkServer", "log_tail"]
