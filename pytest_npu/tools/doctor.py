"""`doctor`: runs a smoke-test model through a toolchain, to test its set-up and our adapter."""

from pathlib import Path
from typing import Any

from pytest_npu.config.case import case_from_keys
from pytest_npu.config.targets import Profile
from pytest_npu.errors import UsageError
from pytest_npu.pipeline.matrix import Cell, Matrix
from pytest_npu.tools.smoke_model import write_smoke_model


def targets_to_try(matrix: Matrix, name: str) -> list[Profile]:
    """The requested targets, or else one whose software is installed, preferably the project's."""
    toolchain = matrix.toolchain(name)
    if matrix.requested:
        return list(filter(toolchain.serves, matrix.requested_targets))
    own = [
        p for glob in matrix.project.settings.targets or [] for p in matrix.catalogue.match(glob)
    ]
    served = list(filter(toolchain.serves, [*own, *matrix.catalogue.profiles.values()]))
    for target in served:
        try:
            toolchain.fingerprint(target)
        except UsageError:
            continue
        return [target]
    return served[:1]


def smoke_cell(
    matrix: Matrix, name: str, target: Profile, folder: Path, seed: int = 0, **more_keys: Any
) -> Cell:
    """A cell for the smoke-test model. The project's thresholds do not apply to it."""
    keys = write_smoke_model(folder, matrix.toolchain(name).formats[0], seed) | more_keys
    return matrix.bare_cell(case_from_keys(folder.name, folder, keys), target, name)
