"""The pytest plugin. In a project that has no cases, it imports nothing beyond pytest."""

import os
from pathlib import Path

import pytest

from pytest_npu.ids import is_case_file, is_misnamed_case
from pytest_npu.plugin.controller import Controller
from pytest_npu.plugin.options import REPORTS, add_options, is_remote, options_given


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Remove old reports at once, so that a run that dies early leaves none that look current."""
    for kind in REPORTS:
        if text := getattr(early_config.known_args_namespace, f"npu_{kind}", None):
            from pytest_npu.report.writing import remove_stale

            remove_stale(early_config.invocation_params.dir / Path(text).expanduser())


@pytest.hookimpl(tryfirst=True, specname="pytest_configure")
def pytest_configure_before_allure(config: pytest.Config) -> None:
    if is_remote(config) and config.getoption("allure_report_dir", None):
        from pytest_npu.plugin.allure_results import AllureCourier

        config.pluginmanager.register(AllureCourier(config), "npu-allure-courier")


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Controller(config), "npu-controller")
        if os.isatty(1) and os.environ.get("TERM") != "dumb" and not os.environ.get("CI"):
            from pytest_npu.plugin.progress import Progress

            config.pluginmanager.register(Progress(), "npu-progress")
    if options_given(config):
        from pytest_npu.plugin.worker import Worker

        Worker.of(config).check_options()


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not (is_case_file(file_path) or is_misnamed_case(file_path)):
        return None
    from pytest_npu.plugin.worker import Worker

    worker = Worker.of(parent.config)  # which names a misnamed case at the end of the run
    return worker.collector(file_path, parent) if is_case_file(file_path) else None
