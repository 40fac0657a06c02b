"""Shows on a terminal which stages are taking long. A log file never sees it."""

import os
import threading
import time

import pytest

from pytest_npu.ids import StageId

QUIET_SECONDS = 2.0
_TICK_SECONDS = 0.5
# The status is drawn after the cursor, without wrapping, and the cursor is put back.
_DRAW = "\x1b7\x1b[?7l\x1b[2m{}\x1b[0m\x1b[K\x1b[?7h\x1b8"


class Progress:
    def __init__(self) -> None:
        self._terminal = os.dup(1)  # pytest redirects 1 while a test runs
        self._started: dict[str, float] = {}
        self._drawn = False
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._tick, daemon=True)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if StageId.of_node(nodeid):
            with self._lock:
                self._started[nodeid] = time.monotonic()
            if not self._thread.ident:
                self._thread.start()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        with self._lock:
            if report.when != "setup":
                self._started.pop(report.nodeid, None)
            self._draw("")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._ended.set()
        with self._lock:
            self._started.clear()
            self._draw("")

    def _tick(self) -> None:
        while not self._ended.wait(_TICK_SECONDS):
            with self._lock:
                ages = {name: time.monotonic() - start for name, start in self._started.items()}
                long = [
                    f"{_short(n)} {age:.0f} s" for n, age in ages.items() if age > QUIET_SECONDS
                ]
                self._draw("".join(f"  {each}" for each in long))

    def _draw(self, text: str) -> None:
        if text or self._drawn:
            os.write(self._terminal, _DRAW.format(text).encode())
        self._drawn = bool(text)


def _short(node_id: str) -> str:
    test = StageId.parse(node_id)
    words = f"{test.case} {test.cell} {test.stage}"
    return "".join(filter(str.isprintable, words))
