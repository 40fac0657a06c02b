"""Options that several commands take."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytest_npu.config.project import find_root
from pytest_npu.errors import InputError, UsageError, format_list
from pytest_npu.ids import CASE_SUFFIXES
from pytest_npu.option_values import CACHE_FOLDER, names, seconds
from pytest_npu.pipeline.cache import fallback_note
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.session import Session


def listed(help_text: str) -> dict[str, Any]:
    return {"action": "extend", "type": names, "metavar": "NAMES", "help": help_text}


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def _input_shape(text: str) -> tuple[str, list[int]]:
    if not (match := re.fullmatch(r"(.+)=([1-9][0-9]*(?:[,x][1-9][0-9]*)*)", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=1,3,224,224")
    return match[1], [int(size) for size in re.split("[,x]", match[2])]


def add_input_shapes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input-shape", action="append", default=[], type=_input_shape, metavar="NAME=SIZES"
    )


@contextmanager
def with_flag_advice() -> Iterator[None]:
    """Name the option in place of the case's key, for commands that have no case."""
    try:
        yield
    except InputError as error:
        key = r"model: \{path.*input_shapes: \{(.*): .*"
        raise type(error)(re.sub(key, r"--input-shape \1=SIZES", str(error))) from None


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cache-dir", type=Path, help=f"default: {CACHE_FOLDER} in the project's root")
    add(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help="most time that a job may go without progress",
    )


def add_cell_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("case", type=Path, metavar="CASE", help="a .npu.yaml file")
    add("--target", **listed("unless the case has only one"))
    add("--variant", help="unless the case has only one")
    add("--toolchain", **listed("in place of the one that the case names"))
    add("--thresholds", type=Path, metavar="PATH", help="default: the project's thresholds.yaml")
    add("--device", action="store_true", help="use the board that npu.yaml lists")
    add_run_options(parser)


def open_session(arguments: argparse.Namespace, start: Path | None = None, **given: Any) -> Session:
    """A session with whichever of the usual options the command has."""
    options = vars(arguments).get
    usual: dict[str, Any] = {
        "targets": options("target") or (),
        "toolchains": options("toolchain") or (),
        "thresholds": options("thresholds"),
        "live_boards": bool(options("device")),
        "cache_dir": options("cache_dir"),
        "timeout": options("timeout"),
    }
    session = Session(find_root(start or Path.cwd()), **usual | given)
    is_default = "cache_dir" in arguments and not arguments.cache_dir
    if is_default and (note := fallback_note(session.root, session.cache.root)):
        print(note, file=sys.stderr)
    return session


@contextmanager
def open_cell(arguments: argparse.Namespace) -> Iterator[tuple[Session, Cell]]:
    """The one cell that the options select."""
    path = Path(os.path.abspath(arguments.case))  # noqa: PTH100 (as pytest: no `..`, but links)
    if not path.name.endswith(CASE_SUFFIXES):
        raise UsageError(f"{arguments.case} is not a case: its name does not end in .npu.yaml")
    with open_session(arguments, path.parent) as session:
        cells = session.cells(path)
        fitting = [cell for cell in cells if arguments.variant in (None, cell.at.variant)]
        if len(fitting) != 1:
            choice = f"; it has {format_list((cell.name for cell in cells), 8)}" if cells else ""
            raise UsageError(
                f"{arguments.case} has {len(fitting)} such cells; choose one with --target, "
                f"--toolchain and --variant{choice}"
            )
        yield session, fitting[0]
