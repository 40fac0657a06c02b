"""Replays a job in the foreground."""

import faulthandler
import os
import sys
from pathlib import Path

from pytest_npu.pipeline.child import main
from pytest_npu.pipeline.job import REPLY_FILE, JobReply

if __name__ == "__main__":
    request = Path(sys.argv[1]).absolute()
    os.chdir(request.parent)
    faulthandler.enable()
    status = main([str(request)])
    problem = JobReply.model_validate_json(request.with_name(REPLY_FILE).read_bytes()).problem
    print(f"{problem.code}: {problem.message}" if problem else "the job succeeded")
    sys.exit(status)
