"""`pytest-npu gate`"""

import argparse
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pytest_npu.cli import report
from pytest_npu.cli.arguments import listed
from pytest_npu.config.project import find_root, load_project
from pytest_npu.errors import InputError, UsageError, format_list, suggest
from pytest_npu.option_values import names
from pytest_npu.pipeline.accounting import Inventory, rated
from pytest_npu.pipeline.accounting.files import stray_files
from pytest_npu.pipeline.accounting.stale_results import (
    current_inputs,
    stale_inputs,
    uncompared_inputs,
)
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.regression import gate
from pytest_npu.report.failure import finding_line, printable
from pytest_npu.report.overview import run_finding_lines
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
        help="a folder of cases; the run must have read each, and its inputs, as they now are",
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
    uncompared = _account(arguments, record)
    record.run.complete = not record.run.errors
    problems = [*_failures(record), *record.run.errors]
    is_refused = any(finding.severity == "error" for finding in record.run.findings)
    record.run.exit_status = int(bool(problems) or is_refused)

    print(printable(_coverage(record)))
    if base:
        _print_list("since the base:", list(gate.changes(record, base)) or ["nothing moved"])
    if uncompared:
        print(printable(f"not in this checkout, so not compared: {format_list(uncompared)}"))
    if record.run.findings:
        print(*run_finding_lines(record.run.findings), sep="\n")
    if problems:
        _print_list("problems:", problems)
    report.write_reports(arguments, record, base)
    print(f"gate: {'FAILED' if record.run.exit_status else 'passed'}")
    return record.run.exit_status


def _account(arguments: argparse.Namespace, record: Results) -> list[str]:
    """Adds the findings that need the whole run or the checkout. Returns the uncompared inputs."""
    places = [Path(os.path.normpath(place.absolute())) for place in arguments.require_cases]
    root, matrix = find_root(places[0] if places else Path.cwd()), None
    with suppress(InputError):  # this job may lack the variables that npu.yaml needs
        matrix = Matrix(root)
    run, uncompared = record.run, []
    run.findings += run.unreached.values()
    if places:
        cases = [path for place in places for path in gate.case_files(place)]
        current = current_inputs(run, root, cases, matrix)
        uncompared = uncompared_inputs(run, current, cases)
        entries = list(stale_inputs(run, current))
        if matrix:
            entries += stray_files(Inventory(matrix), [place for place in places if place.is_dir()])
        run.findings += rated(entries, matrix)
    if arguments.strict or run.strict or (matrix and matrix.strict):
        gate.make_strict(record)
    run.findings = gate.distinct(run.findings)
    return uncompared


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
