"""NAME.baseline.yaml: where it lies, and how it is read and written."""

import json
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pytest_npu.config.documents import Document, read_document, read_text
from pytest_npu.config.validation import ConfigModel, validate
from pytest_npu.errors import InputError
from pytest_npu.results import STAGES, Result, Stage

_HEADER = "# Written by `pytest --npu-update-baselines`. Review it like code, and commit it.\n"


class Entry(ConfigModel):
    """One stage of one cell."""

    samples: int
    figures: dict[str, float]
    output_sqnr_db: dict[str, float] = {}  # for a model with several outputs
    output_digest: str | None = None
    fingerprints: dict[str, str]
    toolchain_version: str


Cells = dict[str, dict[Stage, Entry]]


class BaselineFile(ConfigModel):
    format: Literal[1]
    cells: Cells


def baseline_path(case_file: Path) -> Path:
    return case_file.with_name(f"{case_file.name.rpartition('.npu.')[0]}.baseline.yaml")


def cell_name(result: Result) -> str:
    return f"{result.target}-{result.toolchain}-{result.variant}"


def read_baseline(path: Path) -> tuple[Cells, Document]:
    """Only a file that is not there is missing; a damaged one must not switch the gate off."""
    if not os.path.lexists(path):
        return {}, Document(path, {}, {})
    return _parsed(path, read_text(path))


@lru_cache(maxsize=4)
def _parsed(path: Path, text: str) -> tuple[Cells, Document]:
    """Every stage of every cell of a case asks for the same file."""
    if conflict := re.search(r"^<{7} ", text, re.MULTILINE):
        place = Document(path, {}, {(): text.count("\n", 0, conflict.start()) + 1}).where()
        raise InputError(f"{place}: holds an unresolved merge conflict")
    document = read_document(path)
    if type(found := document.data.get("format")) is int and found > 1:
        place = document.where(("format",))
        raise InputError(f"{place}: format {found} is from a newer pytest-npu; upgrade this one")
    return validate(BaselineFile, document.data, document.where).cells, document


def baseline_text(cells: Cells) -> str:
    """One line for each kind of fact, so that a diff shows which kind changed."""
    lines = ["format: 1", "cells:"]
    for name, stages in sorted(cells.items()):
        lines.append(f"  {_key(name)}:")
        for stage in filter(stages.__contains__, STAGES):
            lines.append(f"    {stage}:")
            facts = stages[stage].model_dump(exclude_defaults=True)
            lines += [f"      {key}: {_value(value)}" for key, value in facts.items()]
    return _HEADER + "\n".join(lines) + "\n"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z][\w.+-]*", name, re.ASCII) else _value(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(k)}: {_value(v)}" for k, v in sorted(value.items())) + "}"
    if isinstance(value, str):  # always quoted, since a digest can look like a number
        quoted = json.dumps(value, ensure_ascii=False)
        return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)
    return repr(value).removesuffix(".0")
