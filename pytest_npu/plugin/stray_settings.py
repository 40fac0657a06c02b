"""Finds a thresholds.yaml or npu.yaml that is meant for a run, but that it would not read."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_npu.config.project import PROJECT_FILE
from pytest_npu.errors import UsageError
from pytest_npu.pipeline.matrix import THRESHOLDS_FILE


class StraySettings:
    def __init__(self, config: pytest.Config) -> None:
        self._root = config.rootpath
        self._root_is_guessed = not (config.inipath or config.getoption("rootdir"))
        self._names = [PROJECT_FILE]
        if not config.getoption("npu_thresholds"):
            self._names.append(THRESHOLDS_FILE)
        self._searched: set[Path] = set()

    def refuse_those_above(self) -> None:
        """Refuse such files above the rootdir, which without an ini file is where pytest starts."""
        missing = [name for name in self._names if not (self._root / name).exists()]
        folder = self._root
        while self._root_is_guessed and folder != folder.parent and not (folder / ".git").exists():
            folder = folder.parent
            if name := next((name for name in missing if (folder / name).is_file()), None):
                raise UsageError(
                    f"{folder / name} would be ignored, since pytest's rootdir is {self._root}; "
                    f"put an empty pytest.ini in whichever of the two is the project's top folder"
                )

    def warnings_for(self, case: Path) -> Iterator[str]:
        """One warning for each such file between the case and the rootdir."""
        if case.parent in self._searched:  # and so are the folders above it
            return
        inside = [folder for folder in case.parents if folder.is_relative_to(self._root)]
        for folder in set(inside or [case.parent]) - self._searched:
            self._searched.add(folder)
            for name in self._names:
                for path in (folder / name, (folder / name).with_suffix(".yml")):
                    if path != self._root / name and path.exists():
                        yield f"{path} is ignored: only {self._root / name} is read"
