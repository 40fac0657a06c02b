"""Replays a job in the foreground."""

import faulthandler
import os
import sys
from pathlib import Path

from pytest_npu.pipeline.jobs import main
from pytest_npu.pipeline.protocol import REPLY_FILE, Reply

if __name__ == "__main__":
    order = Path(sys.argv[1]).absolute()
    os.chdir(order.parent)
    faulthandler.enable()
    status = main([str(order)])
    problem = Reply.model_validate_json(order.with_name(REPLY_FILE).read_bytes()).problem
    print(f"{problem.code}: {problem.message}" if problem else "the job succeeded")
    sys.exit(status)
