import pytest

from tests.data.files import Files


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
