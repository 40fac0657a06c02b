"""What must have run. No results file can tell of a job that never wrote one."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_npu.config.targets import Catalogue
from pytest_npu.digests import path_digest
from pytest_npu.errors import InputError
from pytest_npu.option_values import CASE_SUFFIXES
from pytest_npu.results import Results


def missing_targets(record: Results, patterns: Iterable[str], catalogue: Catalogue) -> list[str]:
    wanted = {profile.name for pattern in patterns for profile in catalogue.match(pattern)}
    absent = wanted.difference(result.target for result in record.results)
    return [f"the required target {name} has no result" for name in sorted(absent)]


def missing_toolchains(
    record: Results, names: Iterable[str], catalogue: Catalogue
) -> Iterator[str]:
    """Each must have built something, for every one of its vendor's targets in the run."""
    targets = {result.target for result in record.results}
    for name in dict.fromkeys(names):
        # `convert` need not call the vendor's tools.
        built = {
            result.target
            for result in record.results
            if result.toolchain == name and result.stage != "convert" and result.evidence
        }
        own = {p.name for p in catalogue.profiles.values() if p.vendor_toolchain == name}
        if absent := sorted((own & targets) - built):
            yield f"the required toolchain {name} built nothing for {', '.join(absent)}"
        elif not built:
            yield f"the required toolchain {name} built nothing"


def missing_cases(record: Results, places: Iterable[Path]) -> Iterator[str]:
    """The run must have read each case as it now is. One for other targets has no result."""
    for place in places:
        if not (files := _case_files(place)):
            raise InputError(f"--require-cases: there is no *.npu.yaml file at {place}")
        for path in files:
            seen = record.run.inputs.get(f"case {path.name.rpartition('.npu.')[0]}")
            if seen is None:
                yield f"the required case {path} is missing"
            elif seen != path_digest(path):
                yield f"other inputs: {path} is not the case that ran"


def _case_files(place: Path) -> list[Path]:
    if place.is_file():
        return [place] if place.name.endswith(CASE_SUFFIXES) else []
    return sorted(
        path
        for suffix in CASE_SUFFIXES
        for path in place.rglob(f"*{suffix}")
        if not any(part.startswith(".") for part in path.relative_to(place).parts)
    )
