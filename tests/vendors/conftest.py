import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def vendor_python():
    """Gives the interpreter of an environment that `make test-vendors` has built."""
    if not (folder := os.environ.get("NPU_VENDOR_ENVS")):
        pytest.skip("needs the vendors' environments: run `make test-vendors`")

    def find(name):
        python = Path(folder, name, "bin/python")
        if name == "py37" and not python.exists():
            pytest.skip("Python 3.7 is not present")
        assert python.exists(), f"{python} is missing"
        return str(python)

    return find
