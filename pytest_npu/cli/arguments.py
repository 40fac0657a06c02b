"""Options that several commands take."""

import argparse
from pathlib import Path
from typing import Any

from pytest_npu.option_values import CACHE_FOLDER, names, seconds


def listed(help_text: str) -> dict[str, Any]:
    return {"action": "extend", "type": names, "metavar": "NAMES", "help": help_text}


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cache-dir", type=Path, default=Path(CACHE_FOLDER), help=f"default: {CACHE_FOLDER}")
    add("--timeout", type=seconds, metavar="SECONDS", help="limit for each child process")
