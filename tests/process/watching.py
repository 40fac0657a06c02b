import time
from pathlib import Path

_PATIENCE = 300  # seconds; only a failure takes them, and the stand-ins hang for 600


def soon(condition):
    deadline = time.monotonic() + _PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def all_end(pid_file):
    return soon(lambda: not any(map(_is_running, Path(pid_file).read_text().split())))


def stopped_in_its_hang(run_with_timeout, has_hung):
    """The first run whose timeout outlasts the start-up before a hang, however long that takes."""
    seconds = 1
    while not has_hung(run := run_with_timeout(seconds)):
        seconds *= 2
        assert seconds < _PATIENCE, f"it never came to hang:\n{run.output}"
        assert "took more than" in run.output, run.output
    return run


def _is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
