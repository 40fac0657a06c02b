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
# From each version of TI's onnxruntime on: the newest opset and IR version that TI documents.
_ONNX_FORMATS = {(0,): (11, 7), (1, 14): (18, 8), (1, 15): (19, 8), (1, 23): (21, 10)}
_SOCS_WITHOUT_PROFILE = ("am62", "tda54")


class TidlLaunch(Launch):
    tools: Name | dict[str, Name] | None = None
    version: Annotated[str, Field(pattern=r"^[0-9]+([._][0-9]+)+$")] | None = None
    more_options: list[Name] = []

    def own_tools(self, target: Profile) -> str | None:
        """Returns the folder that `tools` lists under this target's name or an alias."""
        folders = self.tools if isinstance(self.tools, dict) else {}
        names = target.name, *target.aliases
        return next((folder for key, folder in folders.items() if key.lower() in names), None)


def dotted(release: str) -> str:
    return ".".join(str(int(part)) for part in re.split("[._]", release))


def release_in(text: str) -> str:
    matches = (re.search(pattern, text) for pattern in _RELEASES)
    return next((dotted(match[0]) for match in matches if match), "unknown")


def release_of(fingerprint: Mapping[str, str]) -> tuple[int, ...] | None:
    version = fingerprint["version"]
    return None if version == "unknown" else tuple(map(int, version.split(".")))


def newest_onnx_format(fingerprint: Mapping[str, str], *, for_importer: bool) -> tuple[int, int]:
    """Returns the newest opset and IR version that this installation reads."""
    if for_importer:
        release = release_of(fingerprint)
        return _ONNX_FORMATS[(0,) if release and release < (9, 1) else (1, 14)]
    wheel = re.match(r"(\d+)\.(\d+)", fingerprint["onnxruntime"])
    # With no wheel the driver fails, and says why.
    version = tuple(map(int, wheel.groups())) if wheel else max(_ONNX_FORMATS)
    return _ONNX_FORMATS[max(first for first in _ONNX_FORMATS if first <= version)]


def check_soc(target: Profile, fingerprint: Mapping[str, str], *, named_for_it: bool) -> None:
    """Refuses the tools of another SoC. No option selects the SoC: the tools folder does."""
    soc_of = {name: name for name in _SOCS_WITHOUT_PROFILE} | {
        name: str(profile.vendor_settings["soc"])
        for profile in (*Catalogue().profiles.values(), target)
        if profile.vendor_toolchain == target.vendor_toolchain
        for name in (profile.name, *profile.aliases)
    }
    words = re.findall(r"[a-z0-9]+", fingerprint["versions_txt"].lower())
    named = {word: soc_of[word] for word in words if word in soc_of}
    device, wanted = fingerprint["device_name"], target.vendor_settings
    on_chip_kib = int(fingerprint.get("on_chip_kib") or 0)
    if named:
        fits = wanted["soc"] in named.values()
        problem = f"are for {format_list(named)}, as their version file says"
    elif on_chip_kib > 2 * (target.facts.on_chip_kib or on_chip_kib):
        # TDA54 has the DEVICE_NAME of AM62A and AM67A, but far more memory.
        fits = False
        problem = f"are for another SoC: their device_config.cfg has MSMCSIZE_KB = {on_chip_kib}"
    elif device:
        fits = device == str(wanted.get("device_name", device))
        problem = f"are for another SoC: their device_config.cfg has DEVICE_NAME = {device}"
    else:
        fits, problem = named_for_it, "do not say which SoC they are for"
    if not fits:
        raise FindingError(
            "target-mismatch",
            f"the target is {target.name}, but TI's tools {problem}",
            f"give its own folder in npu.yaml: toolchains: {{tidl: {{tools: {{{target.name}: "
            "PATH}}}",
        )
