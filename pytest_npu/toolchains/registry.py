"""The installed toolchains."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pytest_npu.errors import UsageError
from pytest_npu.toolchains.contract import Toolchain

GROUP = "pytest_npu.toolchains"


@cache
def installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=GROUP)}


def load_toolchain(name: str, settings: Mapping[str, Any]) -> Toolchain:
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
    return kind(settings)
