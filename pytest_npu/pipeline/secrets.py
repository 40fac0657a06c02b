"""The values under `env` in npu.yaml. Any child may print any of them, as it inherits ours."""

from collections import defaultdict
from collections.abc import Mapping

from pytest_npu.config.project import Project
from pytest_npu.process.redaction import redacted


def secrets_of(project: Project) -> dict[str, str]:
    """Values that share a name are its lines."""
    settings, values = project.settings, defaultdict(list)
    of_toolchains = ((each or {}).get("env") for each in settings.toolchains.values())
    for env in (*of_toolchains, *(board.env for board in settings.devices.values())):
        for name, value in env.items() if isinstance(env, dict) else ():
            values[name].append(str(value))
    return {name: "\n".join(each) for name, each in values.items()}


def hidden(text: str, secrets: Mapping[str, str]) -> str:
    return redacted(text.encode(errors="backslashreplace"), secrets).decode(errors="replace")
