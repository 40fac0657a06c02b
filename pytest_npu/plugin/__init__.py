"""The pytest plugin. In a project that has no cases, it imports nothing beyond pytest."""

from pathlib import Path

import pytest

from pytest_npu.option_values import CASE_SUFFIXES
from pytest_npu.plugin.controller import Controller
from pytest_npu.plugin.options import add_options, options_given


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Controller(config), "npu-controller")
    if options_given(config):
        from pytest_npu.plugin.worker import Worker

        Worker.of(config).check_options()


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    # macOS leaves a "._NAME" beside each file on foreign disks.
    if not file_path.name.endswith(CASE_SUFFIXES) or file_path.name.startswith("._"):
        return None
    from pytest_npu.plugin.worker import Worker

    return Worker.of(parent.config).collector(file_path, parent)
