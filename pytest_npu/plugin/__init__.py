"""The pytest plugin. In a project that has no cases, it imports nothing beyond pytest."""

import os
from pathlib import Path

import pytest

from pytest_npu.option_values import CASE_SUFFIXES
from pytest_npu.plugin.controller import Controller
from pytest_npu.plugin.options import REPORTS, add_options, is_remote, options_given


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """If this run dies, even in a conftest.py, an earlier run's reports must not pass for its."""
    for kind in REPORTS:
        if text := getattr(early_config.known_args_namespace, f"npu_{kind}", None):
            from pytest_npu.report.writing import remove_stale

            remove_stale(early_config.invocation_params.dir / Path(text).expanduser())


@pytest.hookimpl(tryfirst=True, specname="pytest_configure")
def pytest_configure_before_allure(config: pytest.Config) -> None:
    if is_remote(config) and config.getoption("allure_report_dir", None):
        from pytest_npu.plugin.remote import AllureCourier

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
    # macOS leaves a "._NAME" beside each file on foreign disks.
    if not file_path.name.endswith(CASE_SUFFIXES) or file_path.name.startswith("._"):
        return None
    from pytest_npu.plugin.worker import Worker

    return Worker.of(parent.config).collector(file_path, parent)
