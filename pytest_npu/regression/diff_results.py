"""What differs between two runs, or between two parts of one."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from pytest_npu.devices.dump_files import read_bytes
from pytest_npu.errors import InputError, format_list, suggest
from pytest_npu.results import Record, Result, Results

_COORDINATES = ("case", "target", "toolchain", "variant")
# These belong to a cell, and every stage repeats them.
_SETUP = ("toolchain_version", "toolchain_fingerprint", "options")
_FIGURES = ("outcome", "evidence", "samples", "first_bad_layer", "metrics", "outputs")
_INPUTS = ("model", "calibration", "evaluation", "recording")


class Change(Record):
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
    differences: list[Change]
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
    """Each is a results file, with `#NAME,...` for the part of one variant, target and so on."""
    (run_a, fixed_a), (run_b, fixed_b) = _selected(a), _selected(b)
    free = [name for name in _COORDINATES if name not in fixed_a | fixed_b]
    left, right = _keyed(a, run_a, free), _keyed(b, run_b, free)
    common = [key for key in left if key in right]
    if not common:
        raise InputError(
            f"no test is in both: {a} has "
            f"{format_list((r.id for r in left.values()), 2) or 'none'}, and "
            f"{b} has {format_list((r.id for r in right.values()), 2) or 'none'}; pair two "
            "variants, "
            "targets or toolchains with FILE#NAME"
        )
    of_run = (each.run.model_dump(include={"complete", "environment"}) for each in (run_a, run_b))
    changes = list(_changes(None, None, *map(_flat, of_run)))
    told = set()
    for key in common:
        cell, stage = " ".join(key[:-1]), key[-1]
        for change in _changes(cell, stage, _facts(left[key]), _facts(right[key])):
            fact = cell, change.name, repr(change.a), repr(change.b)
            if fact not in told or not change.name.startswith((*_SETUP, "fingerprints")):
                changes.append(change)
            told.add(fact)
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
    try:
        run = Results.model_validate_json(read_bytes(path).removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) + ": " * bool(first["loc"])
        raise InputError(f"{path} is not a file from --npu-json: {where}{first['msg']}") from None
    fixed = set()
    for word in words:
        fields = {getattr(each, name): name for name in _COORDINATES for each in run.results}
        if word not in fields:
            raise InputError(
                f"{written}: no variant, toolchain, target or case is '{word}'; "
                f"{suggest(word, fields)}"
            )
        fixed.add(fields[word])
        run.results = [each for each in run.results if getattr(each, fields[word]) == word]
    return run, fixed


def _keyed(written: str, run: Results, free: list[str]) -> dict[tuple[str, ...], Result]:
    keyed: dict[tuple[str, ...], Result] = {}
    for result in run.results:
        key = (*(getattr(result, name) for name in free), result.stage)
        if (other := keyed.setdefault(key, result)) is not result:
            raise InputError(f"{written}: choose between {other.id} and {result.id} with #NAME")
    return keyed


def _facts(result: Result) -> dict[str, Any]:
    facts = {name: getattr(result, name) for name in (*_SETUP, *_FIGURES)}
    facts["toolchain_fingerprint"] = result.toolchain_fingerprint | {"version": None}
    facts["fingerprints"] = {name: result.fingerprints.get(name) for name in _INPUTS}
    facts["findings"] = sorted({finding.code for finding in result.findings})
    if len(result.outputs) < 2:  # the metrics are those of the only output
        del facts["outputs"]
    return _flat(facts)


def _flat(tree: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": each for inner, each in _flat(value).items()}
        else:
            flat[name] = value
    return flat


def _changes(
    cell: str | None, stage: str | None, a: Mapping[str, Any], b: Mapping[str, Any]
) -> Iterator[Change]:
    for name in dict.fromkeys([*a, *b]):
        if a.get(name) != b.get(name):
            yield Change(cell=cell, stage=stage, name=name, a=a.get(name), b=b.get(name))
