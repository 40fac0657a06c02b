import pytest

from pytest_npu.config.project import load_project
from pytest_npu.errors import InputError


def test_a_broken_link_is_not_taken_for_a_project_without_settings(tmp_path):
    assert load_project(tmp_path).settings.toolchains == {}
    (tmp_path / "npu.yaml").symlink_to("not-mounted/npu.yaml")
    with pytest.raises(InputError, match=r"npu\.yaml"):
        load_project(tmp_path)
