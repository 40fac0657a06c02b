"""The process that collects and runs: pytest's only process, or each of xdist's workers."""

import os
import platform
from collections.abc import Generator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_npu.config.project import PROJECT_FILE, Board
from pytest_npu.errors import InputError, UsageError
from pytest_npu.pipeline.accounting import Inventory, account
from pytest_npu.pipeline.accounting.files import refuse_settings_above
from pytest_npu.pipeline.inputs import case_inputs, data_inputs, project_inputs, toolchain_inputs
from pytest_npu.pipeline.job_runner import library_versions
from pytest_npu.pipeline.matrix import THRESHOLDS_FILE, Cell, Matrix
from pytest_npu.pipeline.prefetch import Prefetcher
from pytest_npu.pipeline.session import Session
from pytest_npu.pipeline.stage_result import blank_result
from pytest_npu.plugin.items import CaseFile, StageItem
from pytest_npu.plugin.options import (
    WORKER,
    is_remote,
    narrowing_arguments,
    options_given,
    path_option,
    run_id,
    searched_folders,
    skipped_paths,
)
from pytest_npu.plugin.plan import Plan
from pytest_npu.results import STAGES, Finding


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.session = Session(
            config.rootpath,
            targets=config.getoption("npu_target") or (),
            toolchains=config.getoption("npu_toolchain") or (),
            thresholds=path_option(config, "npu_thresholds"),
            live_boards=config.getoption("npu_device"),
            strict=config.getoption("npu_strict"),
            cache_dir=path_option(config, "npu_cache_dir"),
            use_cache=not config.getoption("npu_no_cache"),
            timeout=config.getoption("npu_timeout"),
            run_id=run_id(config),
        )
        self._cells: dict[Path, list[Cell]] = {}
        self._usage_errors: set[str] = set()
        self._unreadable = False
        self.selected: set[str] = set()
        self.prefetcher: Prefetcher | None = None
        self._other_shards: set[str] = set()
        self._inputs: dict[str, str] = {}
        # Their digests serve only to compare this run with other shards, runs or machines.
        self._is_compared = bool(config.getoption("npu_json")) or is_remote(config)
        config.addinivalue_line("markers", "npu: a test generated from a *.npu.yaml case")
        for stage in STAGES:
            config.addinivalue_line("markers", f"{stage}: the {stage} stage of an NPU case")

    @classmethod
    def of(cls, config: pytest.Config) -> "Worker":
        worker: Worker | None = config.pluginmanager.get_plugin(WORKER)
        if worker is None:
            worker = cls(config)
            config.pluginmanager.register(worker, WORKER)
        return worker

    @cached_property
    def matrix(self) -> Matrix:
        config = self._config
        try:
            if not (config.inipath or config.getoption("rootdir")):
                given = bool(config.getoption("npu_thresholds"))
                refuse_settings_above(config.rootpath, thresholds_are_given=given)
            return self.session.matrix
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
        if self._is_compared or hasattr(self._config, "workerinput"):  # workers must agree too
            self._inputs.update(case_inputs(file.path, (c.variant for c in self._cells[file.path])))
        return self._cells[file.path]

    def _all_cells(self) -> list[Cell]:
        return [cell for cells in self._cells.values() for cell in cells]

    def _tests(self) -> dict[str, Cell]:
        return {cell.test_id(stage): cell for cell in self._all_cells() for stage in cell.stages}

    def plan(self) -> dict[str, Any]:
        root = self._config.rootpath
        planned = [test_id for test_id in self._tests() if test_id not in self._other_shards]
        return Plan(
            planned=planned,
            deselected=[test_id for test_id in planned if test_id not in self.selected],
            other_shards=sorted(self._other_shards),
            narrowed_by=narrowing_arguments(self._config, self._cells),
            **self._account(),
            thresholds_file=os.path.relpath(self._thresholds_file, root),
            case_files={
                cells[0].at.case: os.path.relpath(path, root)
                for path, cells in self._cells.items()
                if cells
            },
            inputs=self._inputs | dict(toolchain_inputs(self._all_cells())),
            environment={"python": platform.python_version(), "platform": platform.platform()}
            | library_versions(),
        ).model_dump()

    @property
    def _thresholds_file(self) -> Path:
        config = self._config
        return path_option(config, "npu_thresholds") or config.rootpath / THRESHOLDS_FILE

    def _account(self) -> dict[str, Any]:
        """The plan's fields about what is not applied."""
        config, cells = self._config, self._all_cells()
        if cells and not (self.selected or options_given(config)):
            return {}  # a run of other tests only
        try:
            inventory = Inventory(self.matrix, skipped_paths(config))
        except UsageError:  # each case has reported it
            return {}
        return dict(account(inventory, cells, searched_folders(config)), strict=self.matrix.strict)

    def _record_inputs(self) -> None:
        """Record the inputs of other shards' cells too, so that `gate` notices an old model."""
        self._inputs |= project_inputs(self._config.rootpath, self._thresholds_file)
        wanted = self.selected | self._other_shards
        variants = {(c.at.case, c.at.variant): c for i, c in self._tests().items() if i in wanted}
        for cell in variants.values():
            self._inputs.update(data_inputs(self.session.pipeline(cell)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        outcome = yield
        if self._cells and self._is_compared and not self._config.getoption("collectonly"):
            self._record_inputs()
        return outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.failed and isinstance(collector, CaseFile):
            is_usage = collector.nodeid in self._usage_errors
            vars(report)["npu_error"] = "usage" if is_usage else "input"
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        self._leave_to_other_shards(items)
        yield
        if unserved := self._unserved():
            # As a report, since that is what reaches the controller from a worker.
            message = f"no case has a cell for {unserved}"
            if not self._cells:
                message += ": no *.npu.yaml file was collected"
            report = pytest.CollectReport("--npu-target", "failed", message, [], npu_error="usage")
            self._config.hook.pytest_collectreport(report=report)
        if unserved or self._usage_errors:
            items.clear()
        ours = [item for item in items if isinstance(item, StageItem)]
        self.selected = {item.test_id for item in ours}
        if hasattr(self._config, "workerinput"):
            tests = ((i.cell, i.stage) for i in ours if not _may_be_skipped(i))
            self.prefetcher = Prefetcher(self.session, tests)

    def _leave_to_other_shards(self, items: list[pytest.Item]) -> None:
        if shard := self._config.getoption("npu_shard"):
            self._other_shards = others = shard.others(self._tests())
            left = {i: None for i in items if isinstance(i, StageItem) and i.test_id in others}
            self._config.hook.pytest_deselected(items=list(left))
            items[:] = [item for item in items if item not in left]

    def _unserved(self) -> str | None:
        """What the command line asks for, and no test would run."""
        config = self._config
        # --lf does not collect the files that passed, so their targets are not seen.
        if self._unreadable or (self._cells and config.getoption("lf", False)):
            return None
        cells = self._all_cells()
        served = {cell.at.target.name for cell in cells}
        requested = self.matrix.requested if config.getoption("npu_target") else {}
        if targets := [
            pattern if len(profiles) > 1 else profiles[0].name
            for pattern, profiles in requested.items()
            if served.isdisjoint(profile.name for profile in profiles)
        ]:
            return f"the target {', '.join(targets)}"
        if config.getoption("npu_device") and not any(isinstance(c.device, Board) for c in cells):
            return f"a board that {PROJECT_FILE} lists"
        return None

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
            result.duration = round(call.duration, 3)
            vars(report)["npu_result"] = result.model_dump(mode="json")
        return report

    def pytest_sessionfinish(self) -> None:
        self.session.stop()
        if is_remote(self._config):
            self.session.close()
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["npu_plan"] = self.plan()


def _may_be_skipped(item: pytest.Item) -> bool:
    return any(mark.name in ("skip", "skipif", "xfail") for mark in item.iter_markers())
