"""`pytest-npu report`"""

import argparse
import shutil
from pathlib import Path

from pytest_npu.errors import InputError
from pytest_npu.regression.gate import read_merged
from pytest_npu.report.failure import printable
from pytest_npu.report.matrix import matrix_text
from pytest_npu.report.writing import remove_stale, report_text, write_report
from pytest_npu.results import Results, read_results

_KINDS = {
    "html": "write a self-contained report",
    "markdown": "write a summary for a pull request",
    "json": "write the merged results",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="RESULTS.json", help="as --npu-json writes them")
    add(
        "--against",
        action="append",
        default=[],
        type=Path,
        metavar="BASE.json",
        help="results to compare with, such as the main branch's; may be repeated",
    )
    for kind, purpose in _KINDS.items():
        add(f"--{kind}", type=Path, metavar="PATH", help=purpose)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    record, base = read_files(arguments)
    if len(arguments.files) == 1:  # the same report as pytest wrote
        record = read_results(arguments.files[0])
    if not write_reports(arguments, record, base):
        print(matrix_text(record.results, max(shutil.get_terminal_size((120, 24)).columns, 80)))
    for error in record.run.errors:
        print(f"note: {printable(error)}")


def read_files(arguments: argparse.Namespace) -> tuple[Results, Results | None]:
    """Reads the results and their base. Deletes old reports first, in case this fails."""
    given = {path.resolve() for path in (*arguments.files, *arguments.against)}
    for kind, path in _wanted(arguments).items():
        if path.resolve() in given:
            raise InputError(f"--{kind}: {path} is also an input; choose another path")
        remove_stale(path)
    base = read_merged(arguments.against) if arguments.against else None
    if base and not base.run.planned:
        raise InputError(f"--against: {arguments.against[0]} has no test to compare with")
    return read_merged(arguments.files), base


def write_reports(arguments: argparse.Namespace, record: Results, base: Results | None) -> bool:
    wanted = _wanted(arguments)
    for kind, path in wanted.items():
        write_report(path, report_text(kind, record, base))
    return bool(wanted)


def _wanted(arguments: argparse.Namespace) -> dict[str, Path]:
    return {kind: path for kind in _KINDS if (path := getattr(arguments, kind))}
