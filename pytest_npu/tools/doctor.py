"""Takes the specimen through a toolchain, to prove the set-up and our adapter on it."""

from pathlib import Path

from pytest_npu.config.targets import Profile
from pytest_npu.errors import UsageError
from pytest_npu.pipeline.matrix import Cell, Matrix
from pytest_npu.tools.smoke_model import write_smoke_model


def targets_to_try(matrix: Matrix, name: str) -> list[Profile]:
    """Those asked for; or else the first for which the software is there, the project's first."""
    toolchain = matrix.toolchain(name)
    if matrix.requested:
        return list(filter(toolchain.serves, matrix.requested_targets))
    own = [
        p for each in matrix.project.settings.targets or [] for p in matrix.catalogue.match(each)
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
    matrix: Matrix, name: str, target: Profile, folder: Path, more: str = "", seed: int = 0
) -> Cell:
    """Its limits are its own: the project's thresholds are about other models."""
    case = write_smoke_model(folder, matrix.toolchain(name).formats[0], more, seed)
    return matrix.bare_cell(case, target, name)
