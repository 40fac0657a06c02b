"""Where TI's tools are, which release they are, and which SoC they build for."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from pytest_npu.config.fields import Name
from pytest_npu.config.targets import Catalogue, Profile
from pytest_npu.errors import FindingError, format_list
from pytest_npu.toolchains.vendor import Launch

# The likeliest spelling first: 11_00_06_00, REL.TIDL.11.02.17.00, then a plain 9.2.
_RELEASES = (
    r"(?<![0-9A-Za-uw-z])\d\d?(?:[._]\d\d?){3}(?![0-9A-Za-z])",
    r"(?<![0-9A-Za-uw-z.])(?:0?[6-9]|[1-9]\d)(?:[._]\d\d?){1,2}(?![0-9A-Za-z])",
)


class TidlLaunch(Launch):
    tools: Name | dict[str, Name] | None = None
    version: Annotated[str, Field(pattern=r"^[0-9]+([._][0-9]+)+$")] | None = None
    more_options: list[Name] = []

    def own_tools(self, target: Profile) -> str | None:
        """The folder that is named for this target in particular."""
        folders = self.tools if isinstance(self.tools, dict) else {}
        names = target.name, *target.aliases
        return next((folder for key, folder in folders.items() if key.lower() in names), None)


def dotted(release: str) -> str:
    return ".".join(str(int(part)) for part in re.split("[._]", release))


def release_in(text: str) -> str:
    found = (re.search(pattern, text) for pattern in _RELEASES)
    return next((dotted(match[0]) for match in found if match), "unknown")


def release_of(fingerprint: Mapping[str, str]) -> tuple[int, ...] | None:
    version = fingerprint["version"]
    return None if version == "unknown" else tuple(map(int, version.split(".")))


def check_soc(target: Profile, fingerprint: Mapping[str, str], *, named_for_it: bool) -> None:
    """No option selects the SoC. The tools folder does, and builds for its own without a word."""
    soc_of = {"am62": "am62"} | {
        name: str(profile.vendor_settings["soc"])
        for profile in (*Catalogue().profiles.values(), target)
        if profile.vendor_toolchain == target.vendor_toolchain
        for name in (profile.name, *profile.aliases)
    }
    words = re.findall(r"[a-z0-9]+", fingerprint["versions_txt"].lower())
    named = {word: soc_of[word] for word in words if word in soc_of}
    device, wanted = fingerprint["device_name"], target.vendor_settings
    if named:
        fits = wanted["soc"] in named.values()
        problem = f"are for {format_list(named)}, as their versions.txt says"
    elif device:
        fits = device == str(wanted.get("device_name", device))
        problem = f"are for another SoC: their device_config.cfg has DEVICE_NAME = {device}"
    else:
        fits, problem = named_for_it, "do not say which SoC they are for"
    if not fits:
        raise FindingError(
            "target-mismatch",
            f"the target is {target.name}, but TI's tools {problem}",
            f"name its own folder in npu.yaml: toolchains: {{tidl: {{tools: {{{target.name}: "
            "PATH}}}",
        )
