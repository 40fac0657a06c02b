"""A whole run: what `--npu-json` writes."""

from typing import Literal

from pytest_npu.results.stage import Result
from pytest_npu.results.terms import Record


class Run(Record):
    complete: bool
    shard: str | None = None
    planned: list[str]
    deselected: list[str]
    errors: list[str] = []  # cases and options that could not be read
    inputs: dict[str, str] = {}
    environment: dict[str, str] = {}


class Results(Record):
    format: Literal[1] = 1
    run: Run
    results: list[Result]
