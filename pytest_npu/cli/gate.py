"""`pytest-npu gate`"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pytest_npu.cli import report
from pytest_npu.cli.arguments import listed
from pytest_npu.config.project import find_root, load_project
from pytest_npu.errors import UsageError, suggest
from pytest_npu.option_values import names
from pytest_npu.regression import gate
from pytest_npu.report.failure import finding_line, printable
from pytest_npu.results import Results
from pytest_npu.toolchains.registry import installed

MAX_LINES = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    report.add_arguments(parser)
    add = parser.add_argument
    add("--require-target", default=[], **listed("targets that must have results"))
    add("--require-toolchain", default=[], **listed("toolchains that must have built a model"))
    add(
        "--require-cases",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="a folder of cases; the run must have read the current version of each",
    )
    add(
        "--allow-lost",
        action="extend",
        default=[],
        type=names,
        metavar="GLOBS",
        help="ids of tests that the base has and that were removed on purpose, as in 'old.*'",
    )
    add(
        "--strict",
        action="store_true",
        help="fail if anything was not applied, not judged or not modelled",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    record, base = report.read_files(arguments)
    record.run.errors += _unmet(arguments, record)
    if base:
        record.run.errors += gate.lost_tests(record, base, arguments.allow_lost)
    record.run.strict |= arguments.strict
    if record.run.strict:
        record.run.errors += gate.unchecked_warnings(record)
    record.run.complete = not record.run.errors
    problems = [*_failures(record), *record.run.errors]
    record.run.exit_status = int(bool(problems))

    print(printable(_coverage(record)))
    if base:
        _print_list("since the base:", list(gate.changes(record, base)) or ["nothing moved"])
    if problems:
        _print_list("problems:", problems)
    report.write_reports(arguments, record, base)
    print(f"gate: {'FAILED' if problems else 'passed'}")
    return record.run.exit_status


def _failures(record: Results) -> Iterator[str]:
    for result in record.results:
        if result.outcome == "failed":
            cause = finding_line(result.errors[0]) if result.errors else "no cause is recorded"
            yield f"failed: {result.id}: {cause}"


def _unmet(arguments: argparse.Namespace, record: Results) -> list[str]:
    known = {*installed(), *(result.toolchain for result in record.results)}
    for name in arguments.require_toolchain:
        if name not in known:
            advice = suggest(name, sorted(known))
            raise UsageError(f"--require-toolchain: unknown toolchain '{name}'; {advice}")
    unmet = list(gate.missing_cases(record, arguments.require_cases))
    if arguments.require_target or arguments.require_toolchain:
        catalogue = load_project(find_root(Path.cwd())).catalogue
        unmet += gate.missing_targets(record, arguments.require_target, catalogue)
        unmet += gate.missing_toolchains(record, arguments.require_toolchain, catalogue)
    return unmet


def _coverage(record: Results) -> str:
    results = record.results
    outcomes = Counter(result.outcome for result in results)
    counted = "".join(f", {count} {outcome}" for outcome, count in sorted(outcomes.items()))
    toolchains = {f"{r.toolchain} {r.toolchain_version}" for r in results if r.toolchain_version}
    return (
        f"tests: {len(record.run.planned)} planned{counted}\n"
        f"targets: {', '.join(sorted({result.target for result in results})) or 'none'}\n"
        f"toolchains: {', '.join(sorted(toolchains)) or 'none'}"
    )


def _print_list(title: str, lines: list[str]) -> None:
    print(title)
    for line in lines[:MAX_LINES]:
        print("  " + printable(line).replace("\n", "\n    "))
    if len(lines) > MAX_LINES:
        print(f"  and {len(lines) - MAX_LINES} more")
