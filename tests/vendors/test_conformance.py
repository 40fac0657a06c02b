"""The vendor toolchains. Kneron's and TI's software is played by stand-ins."""

import json

import pytest

from pytest_npu.conformance import ToolchainConformance
from tests.project import Project
from tests.stand_ins.vendors.tidl.install import Tools
from tests.toolchains.kneron_image import KneronImage


class InItsEnvironment(ToolchainConformance):
    @pytest.fixture(scope="class")
    @classmethod
    def npu_yaml(cls, vendor_python):
        return {"toolchains": {cls.toolchain: {"python": vendor_python(cls.toolchain)}}}


class TestQnn(InItsEnvironment):
    toolchain, target = "qnn", "htp-v73"


class TestRknn(InItsEnvironment):
    toolchain, target = "rknn", "rk3588"


class TestSophgo(InItsEnvironment):
    toolchain, target = "sophgo", "cv181x"


class TestVela(InItsEnvironment):
    toolchain, target = "vela", "ethos-u55"


class TestKneron(ToolchainConformance):
    toolchain, target = "kneron", "kl630"

    @pytest.fixture(scope="class")
    @classmethod
    def npu_yaml(cls, tmp_path_factory):
        KneronImage(project := Project(tmp_path_factory.mktemp("kneron")))
        return json.loads((project.root / "npu.yaml").read_text())


class TestTidl(ToolchainConformance):
    toolchain, target = "tidl", "tda4vm"

    @pytest.fixture(scope="class")
    @classmethod
    def npu_yaml(cls, tmp_path_factory):
        return {"toolchains": {"tidl": Tools(tmp_path_factory.mktemp("ti") / "tools").settings()}}
