"""Carries Allure's files from a worker that may share no disk with the controller."""

import shutil
import tempfile
from collections.abc import Generator, Mapping
from pathlib import Path

import pytest


class AllureCourier:
    """On the worker. Allure writes a test's file after its last report, so the next one has it."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._folder = Path(tempfile.mkdtemp(prefix="npu-allure-"))
        config.option.allure_report_dir = str(self._folder)

    def _take(self) -> dict[str, bytes]:
        files = {path.name: path.read_bytes() for path in self._folder.iterdir()}
        for name in files:
            (self._folder / name).unlink()
        return files

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        vars(report)["npu_allure_files"] = self._take()
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        vars(self._config)["workeroutput"]["npu_allure_files"] = self._take()
        shutil.rmtree(self._folder, ignore_errors=True)


def deliver(folder: Path, files: Mapping[str, bytes]) -> None:
    """On the controller."""
    for name, content in files.items():
        (folder / Path(name).name).write_bytes(content)
