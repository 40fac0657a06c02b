"""A whole run: what `--npu-json` writes."""

import codecs
import json
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from pytest_npu.errors import InputError
from pytest_npu.results.stage import Result
from pytest_npu.results.terms import Record

FORMAT = 1


class Run(Record):
    complete: bool
    started: str | None = None  # ISO 8601, UTC
    commit: str | None = None  # of the project, if it is a Git checkout
    exit_status: int = 0  # pytest's, which also covers other tests in the run
    shard: str | None = Field(default=None, pattern=r"^[1-9][0-9]{0,5}/[1-9][0-9]{0,5}$")
    planned: list[str]
    deselected: list[str]
    other_shards: list[str] = []  # the tests that they run
    narrowed_by: list[str] = []  # arguments that may have excluded cases
    updated_baselines: bool = False
    errors: list[str] = []  # what went wrong outside any test
    inputs: dict[str, str] = {}
    environment: dict[str, str] = {}


class Results(Record):
    format: Literal[1] = 1
    run: Run
    results: list[Result]


def read_results(path: Path) -> Results:
    try:
        text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        written = json.loads(text)
    except OSError as error:
        is_pattern = not path.exists() and any(sign in str(path) for sign in "*?[")
        cause = "no file matches" if is_pattern else f"cannot be read: {error.strerror}"
        raise InputError(f"{path}: {cause}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is damaged, or not JSON: {error}") from None
    version = written.get("format") if isinstance(written, dict) else None
    if type(version) is not int or version < FORMAT:
        raise InputError(f"{path}: is not a results file from --npu-json")
    if version > FORMAT:
        raise InputError(
            f"{path}: has format {version}, and this release reads format {FORMAT}; "
            "upgrade pytest-npu"
        )
    try:
        return Results.model_validate_json(text, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part}: " for part in [".".join(map(str, first["loc"]))] if part)
        raise InputError(f"{path}: is damaged: {place}{first['msg']}") from None
