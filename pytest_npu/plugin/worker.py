"""The side that collects and runs: pytest's only process, or each of xdist's workers."""

from collections.abc import Generator
from functools import cached_property
from pathlib import Path

import pytest

from pytest_npu.errors import InputError, UsageError
from pytest_npu.pipeline.cache import Cache
from pytest_npu.pipeline.matrix import Cell, Matrix
from pytest_npu.pipeline.runner import blank_result
from pytest_npu.pipeline.steps import Steps
from pytest_npu.plugin.items import CaseFile, StageItem
from pytest_npu.plugin.options import cache_folder, path_option, run_id
from pytest_npu.results import STAGES, Finding

_NAME = "npu-worker"


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        lasting = not config.getoption("npu_no_cache")
        self.cache = Cache(cache_folder(config), run_id(config), lasting=lasting)
        self.steps = Steps(self.cache)
        self._cells: dict[Path, list[Cell]] = {}
        self._usage_errors: set[str] = set()
        self._unreadable = False
        self.selected: set[str] = set()
        config.addinivalue_line("markers", "npu: a test generated from a *.npu.yaml case")
        for stage in STAGES:
            config.addinivalue_line("markers", f"{stage}: the {stage} stage of an NPU case")

    @classmethod
    def of(cls, config: pytest.Config) -> "Worker":
        worker: Worker | None = config.pluginmanager.get_plugin(_NAME)
        if worker is None:
            worker = cls(config)
            config.pluginmanager.register(worker, _NAME)
        return worker

    @cached_property
    def matrix(self) -> Matrix:
        config = self._config
        try:
            return Matrix(
                config.rootpath,
                config.getoption("npu_target") or (),
                config.getoption("npu_toolchain") or (),
                path_option(config, "npu_thresholds"),
                live_boards=config.getoption("npu_device"),
            )
        except InputError as error:
            raise UsageError(str(error)) from None

    def check_options(self) -> None:
        try:
            self.matrix  # noqa: B018 (reading it is the check)
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None

    def collector(self, path: Path, parent: pytest.Collector) -> CaseFile:
        return CaseFile.from_parent(parent, path=path, harness=self)

    def cells(self, file: CaseFile) -> list[Cell]:
        try:
            self._cells[file.path] = self.matrix.cells(file.path)
        except InputError as error:
            self._unreadable = True
            if isinstance(error, UsageError):
                self._usage_errors.add(file.nodeid)
            raise
        return self._cells[file.path]

    def plan(self) -> dict[str, list[str]]:
        cells = [cell for cells in self._cells.values() for cell in cells]
        planned = [cell.test_id(stage) for cell in cells for stage in cell.stages]
        return {"planned": planned, "deselected": [i for i in planned if i not in self.selected]}

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, CaseFile) and report.failed:
            vars(report)["npu_error"] = (
                "usage" if collector.nodeid in self._usage_errors else "input"
            )
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        if unserved := self._unserved_targets():
            # As a report, since that is what reaches the controller from a worker.
            message = f"no case has a cell for the target {', '.join(unserved)}"
            if not self._cells:
                message += ": no *.npu.yaml file was collected"
            report = pytest.CollectReport("--npu-target", "failed", message, [], npu_error="usage")
            self._config.hook.pytest_collectreport(report=report)
        if unserved or self._usage_errors:
            items.clear()
        self.selected = {item.test_id for item in items if isinstance(item, StageItem)}

    def _unserved_targets(self) -> list[str]:
        # --lf does not collect the files that passed, so their targets are not seen.
        narrowed = self._cells and self._config.getoption("lf", False)
        if self._unreadable or narrowed or not self._config.getoption("npu_target"):
            return []
        served = {cell.at.target.name for cells in self._cells.values() for cell in cells}
        return [
            pattern if len(profiles) > 1 else profiles[0].name
            for pattern, profiles in self.matrix.requested.items()
            if served.isdisjoint(profile.name for profile in profiles)
        ]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, StageItem) and (call.when == "call" or not report.passed):
            result = item.result if call.when == "call" else None
            if result is None:  # a mark skipped it, or something outside the stage went wrong
                result = blank_result(item.cell, item.stage)
                cause = call.excinfo.exconly() if call.excinfo else "the stage did not run"
                if report.skipped:
                    result.outcome, result.reason = "skipped", cause
                else:
                    result.findings = [Finding(code="toolchain-error", message=cause)]
            vars(report)["npu_result"] = result.model_dump(mode="json")
        return report

    def pytest_sessionfinish(self) -> None:
        self.steps.close()
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["npu_plan"] = self.plan()
