"""`pytest-npu diff` for results: the differences between two runs, or two parts of one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pytest_npu.errors import InputError, format_list, suggest
from pytest_npu.regression.changes import FINGERPRINTS, changed_limits, differences, flatten
from pytest_npu.results import Record, Result, Results, read_results

_COORDINATES = ("case", "target", "toolchain", "variant")
# These belong to a cell, and every stage repeats them.
_SETUP = ("toolchain_version", "toolchain_fingerprint", "options")
_MEASURED = ("outcome", "evidence", "samples", "first_bad_layer", "metrics", "outputs")
# The options and the toolchain are shown in full, so their digests would add nothing.
_INPUTS = [name for name in FINGERPRINTS if name not in ("options", "toolchain")]


class FieldDifference(Record):
    cell: str | None  # None for the run as a whole
    stage: str | None
    name: str
    a: Any
    b: Any


class ResultsDifference(Record):
    format: Literal[1] = 1
    kind: Literal["results"] = "results"
    same: bool
    compared: int
    differences: list[FieldDifference]
    only_in_a: list[str]
    only_in_b: list[str]


def is_results(written: str) -> bool:
    return _split(written)[0].suffix.lower() == ".json"


def _split(written: str) -> tuple[Path, list[str]]:
    path, mark, words = written.rpartition("#")
    if mark and path.lower().endswith(".json"):
        return Path(path), words.split(",")
    return Path(written), []


def diff_results(a: str, b: str) -> ResultsDifference:
    """Compares two results files. `FILE#NAME,...` selects a variant, target, toolchain or case."""
    (run_a, fixed_a), (run_b, fixed_b) = _selected(a), _selected(b)
    free = [name for name in _COORDINATES if name not in fixed_a | fixed_b]
    left, right = _keyed(a, run_a, free), _keyed(b, run_b, free)
    common = [key for key in left if key in right]
    if not common:
        in_a, in_b = (format_list((r.id for r in s.values()), 2) or "none" for s in (left, right))
        raise InputError(
            f"no test is in both: {a} has {in_a}, and {b} has {in_b}; "
            "pair two variants, targets or toolchains with FILE#NAME"
        )
    of_run = (side.run.model_dump(include={"complete", "environment"}) for side in (run_a, run_b))
    changes = _differences(None, None, *of_run)
    seen = set()
    for key in common:
        cell, stage = " ".join(key[:-1]), key[-1]
        for change in _differences(cell, stage, *_comparable(left[key], right[key])):
            identity = cell, change.name, repr(change.a), repr(change.b)
            if identity not in seen or not change.name.startswith((*_SETUP, "fingerprints")):
                changes.append(change)
            seen.add(identity)
    only_a = [result.id for key, result in left.items() if key not in right]
    only_b = [result.id for key, result in right.items() if key not in left]
    return ResultsDifference(
        same=not (changes or only_a or only_b),
        compared=len(common),
        differences=changes,
        only_in_a=only_a,
        only_in_b=only_b,
    )


def _selected(written: str) -> tuple[Results, set[str]]:
    path, words = _split(written)
    run = read_results(path)
    fixed = set()
    for word in words:
        fields = {getattr(r, name): name for name in _COORDINATES for r in run.results}
        if word not in fields:
            raise InputError(
                f"{written}: no variant, toolchain, target or case is '{word}'; "
                f"{suggest(word, fields)}"
            )
        fixed.add(fields[word])
        run.results = [r for r in run.results if getattr(r, fields[word]) == word]
    return run, fixed


def _keyed(written: str, run: Results, free: list[str]) -> dict[tuple[str, ...], Result]:
    keyed: dict[tuple[str, ...], Result] = {}
    for result in run.results:
        key = (*(getattr(result, name) for name in free), result.stage)
        if (other := keyed.setdefault(key, result)) is not result:
            raise InputError(f"{written}: choose between {other.id} and {result.id} with #NAME")
    return keyed


def _comparable(a: Result, b: Result) -> tuple[dict[str, Any], dict[str, Any]]:
    old, new = _fields(a), _fields(b)
    if a.target != b.target:  # then the profiles are meant to differ
        del old["fingerprints"]["target"], new["fingerprints"]["target"]
    for name, bounds in changed_limits(a, b).items():
        old[f"limits.{name}"], new[f"limits.{name}"] = bounds
    return old, new


def _fields(result: Result) -> dict[str, Any]:
    fields = {name: getattr(result, name) for name in (*_SETUP, *_MEASURED)}
    fields["toolchain_fingerprint"] = result.toolchain_fingerprint | {"version": None}
    fields["fingerprints"] = {name: result.fingerprints.get(name) for name in _INPUTS}
    fields["findings"] = sorted({finding.code for finding in result.findings})
    if len(result.outputs) < 2:  # the metrics are those of the only output
        del fields["outputs"]
    return fields


def _differences(
    cell: str | None, stage: str | None, a: Mapping[str, Any], b: Mapping[str, Any]
) -> list[FieldDifference]:
    return [
        FieldDifference(cell=cell, stage=stage, name=name, a=old, b=new)
        for name, (old, new) in differences(flatten(a), flatten(b)).items()
    ]
