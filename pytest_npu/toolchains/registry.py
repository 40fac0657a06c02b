"""The installed toolchains."""

from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from pytest_npu.config.project import Project
from pytest_npu.devices.dump_files import DumpReader
from pytest_npu.errors import InputError, UsageError
from pytest_npu.results import Stage
from pytest_npu.toolchains.contract import Toolchain

GROUP = "pytest_npu.toolchains"


@cache
def installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=GROUP)}


def dump_readers() -> list[DumpReader]:
    return [kind.read_dumps for kind in installed_classes()]


def load_toolchain(installation: str, project: Project) -> Toolchain:
    """A second installation has the toolchain's own `name`, and settings of its own."""
    name = project.uses(installation) or installation
    if name not in installed():
        raise UsageError(
            f"the toolchain '{name}' is not installed. Install a package that registers it under "
            f"the entry point '{GROUP}', or choose another with --npu-toolchain "
            f"({', '.join(installed())})"
        )
    try:
        kind: type[Toolchain] = installed()[name].load()
    except (ImportError, AttributeError) as error:
        raise UsageError(f"the toolchain '{name}' cannot be loaded: {error}") from None
    try:
        return kind(name, project.toolchain_settings(installation), project.root)
    except InputError as error:
        place = project.document.where(("toolchains", installation, *error.key))
        raise UsageError(f"{place}: {error}") from None


def installed_classes() -> list[type[Toolchain]]:
    """The installed toolchains' classes, whose class methods need no vendor's software."""
    classes = []
    for entry in installed().values():
        with suppress(ImportError, AttributeError):  # `load_toolchain` reports it when it is used
            classes.append(entry.load())
    return classes


def may_estimate(name: str, metric: str, stage: Stage) -> bool:
    """Whether a toolchain could report this estimate. An outside one may report any."""
    entry = installed().get(name)
    if entry is None or not entry.module.startswith(f"{__package__}."):
        return True
    return stage == "compile" and metric in entry.load().estimates
