"""`match:` blocks, which pick cells by globs."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import field_validator

from pytest_npu.config.fields import Name, NameList
from pytest_npu.config.targets import Profile
from pytest_npu.config.validation import ConfigModel


@dataclass(frozen=True)
class Coordinates:
    case: str
    target: Profile
    variant: str
    toolchain: str
    uses: str | None = None  # for a second installation, the toolchain's own name

    @property
    def toolchain_names(self) -> list[str]:
        """What is written for a toolchain applies to each of its installations."""
        return [self.uses, self.toolchain] if self.uses else [self.toolchain]


class Match(ConfigModel):
    case: NameList | None = None
    target: NameList | None = None
    variant: NameList | None = None
    toolchain: NameList | None = None

    @field_validator("case")
    @classmethod
    def _not_a_file(cls, names: list[str] | None) -> list[str] | None:
        for name in names or []:
            if ".npu.y" in name or "/" in name:
                raise ValueError(
                    f"'{name}' would match nothing: use the case's name, without .npu.yaml"
                )
        return names

    def holds_for_case(self, name: str) -> bool:
        return _any_match(self.case, name)

    def holds(self, cell: Coordinates) -> bool:
        targets = self.target and [pattern.lower() for pattern in self.target]
        return (
            self.holds_for_case(cell.case)
            and _any_match(targets, cell.target.name, *cell.target.aliases)
            and _any_match(self.variant, cell.variant)
            and _any_match(self.toolchain, *cell.toolchain_names)
        )


class VersionedMatch(Match):
    toolchain_version: Name | None = None

    @field_validator("toolchain_version")
    @classmethod
    def _is_a_range(cls, text: str | None) -> str | None:
        try:
            SpecifierSet(text or "")
        except ValueError:
            raise ValueError(f"'{text}' is not a version range such as '<8.2'") from None
        return text

    def holds_for_version(self, version: str) -> bool:
        if self.toolchain_version is None:
            return True
        try:
            return SpecifierSet(self.toolchain_version).contains(Version(version), True)
        except InvalidVersion:
            return False


def _any_match(patterns: list[str] | None, *names: str) -> bool:
    return patterns is None or any(fnmatchcase(n, p) for p in patterns for n in names)
