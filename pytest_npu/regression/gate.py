"""The gate's checks that everything required has run.

A job that never started leaves no results file, so the user must say what is required.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from pytest_npu.config.targets import Catalogue
from pytest_npu.digests import path_digest
from pytest_npu.errors import InputError
from pytest_npu.ids import CASE_SUFFIXES, StageId, case_name
from pytest_npu.regression.changes import changes_from_run, differences
from pytest_npu.results import Results


def missing_targets(record: Results, patterns: Iterable[str], catalogue: Catalogue) -> list[str]:
    wanted = {profile.name for pattern in patterns for profile in catalogue.match(pattern)}
    absent = wanted.difference(result.target for result in record.results)
    return [f"the required target {name} has no result" for name in sorted(absent)]


def missing_toolchains(
    record: Results, names: Iterable[str], catalogue: Catalogue
) -> Iterator[str]:
    """The toolchains that built nothing for one of their vendor's targets in the run."""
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
    """The cases that the run did not read, or read in another version."""
    for place in places:
        if not (files := _case_files(place)):
            raise InputError(f"--require-cases: there is no *.npu.yaml file at {place}")
        for path in files:
            seen = record.run.inputs.get(f"case {case_name(path)}")
            if seen is None:
                yield f"the required case {path} is missing"
            elif seen != path_digest(path):
                yield f"other inputs: {path} is not the case that ran"


def lost_tests(record: Results, base: Results, allowed: Sequence[str]) -> Iterator[str]:
    """The tests that the base run has and this one lacks, by cell."""
    planned = set(record.run.planned)
    lost: dict[str, list[str]] = defaultdict(list)
    for test_id in base.run.planned:
        if test_id not in planned and not any(fnmatchcase(test_id, glob) for glob in allowed):
            test = StageId.parse(test_id)
            lost[test.cell_id].append(test.stage)
    for cell, stages in lost.items():
        yield f"lost since the base: {cell} ({', '.join(stages)}); if intended, pass --allow-lost"


def changes(record: Results, base: Results) -> Iterator[str]:
    """A line for each change since the base run. These do not fail the gate."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for change in changes_from_run(record.results, base.results):
        alike[change.result.cell_id, change.text].append(change.result.stage)
    for (cell, text), stages in alike.items():
        yield f"{cell} ({', '.join(stages)}): {text}"
    for name, (old, new) in differences(base.run.inputs, record.run.inputs).items():
        if name != "commit" and old is not None and new is not None:
            yield f"{name}: changed"


def _case_files(place: Path) -> list[Path]:
    if place.is_file():
        return [place] if place.name.endswith(CASE_SUFFIXES) else []
    return sorted(
        path
        for suffix in CASE_SUFFIXES
        for path in place.rglob(f"*{suffix}")
        if not any(part.startswith(".") for part in path.relative_to(place).parts)
    )
