"""The `pytest-npu` command. It exits 0 for good, and 2 for bad usage or input."""

import argparse
import json
import sys
from collections.abc import Sequence
from importlib.metadata import version

from pytest_npu.cases.json_schema import case_schema
from pytest_npu.cli import init, targets
from pytest_npu.errors import InputError
from pytest_npu.report.failure import printable


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pytest-npu", description="The plugin's companion.")
    parser.add_argument("--version", action="version", version=version("pytest-npu"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    init.add_arguments(commands.add_parser("init", help="write a case for a model and its data"))
    targets.add_arguments(commands.add_parser("targets", help="list the targets, or describe some"))
    schema = commands.add_parser("schema", help="print the JSON Schema of case files")
    schema.set_defaults(run=lambda _: print(json.dumps(case_schema(), indent=1)))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
    except InputError as error:
        print(f"pytest-npu: {printable(str(error))}", file=sys.stderr)
        return 2
    return 0
