from pathlib import Path

import pytest
import pytest_npu_toy

from pytest_npu.conformance import ToolchainConformance


class TestToy(ToolchainConformance):
    toolchain = "toy"
    target = "toy1"

    @pytest.fixture(scope="class")
    @classmethod
    def npu_yaml(cls):
        return {"profiles": [str(Path(pytest_npu_toy.__file__).with_name("toy1.yaml"))]}
