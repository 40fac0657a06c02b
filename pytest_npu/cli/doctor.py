"""`pytest-npu doctor`"""

import argparse
import textwrap
from collections.abc import Mapping, Sequence

from pytest_npu.cli.arguments import add_run_options, listed, open_session
from pytest_npu.config.targets import Profile
from pytest_npu.errors import UsageError
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.session import Session
from pytest_npu.report.failure import failure_text, finding_line, printable
from pytest_npu.results import Result
from pytest_npu.toolchains.registry import installed
from pytest_npu.tools.doctor import smoke_cell, targets_to_try


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--toolchain", **listed("default: all that are configured or found"))
    parser.add_argument("--target", **listed("default: one for each toolchain"))
    add_run_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    session = open_session(arguments, use_cache=False)
    matrix = session.matrix
    # Any other toolchain is tried only if its software is found.
    wanted = set(arguments.toolchain or matrix.project.settings.toolchains)
    wanted.update(p.default_toolchain for p in matrix.requested_targets)
    names = arguments.toolchain or dict.fromkeys([*installed(), *sorted(wanted)])
    plan = {name: targets_to_try(matrix, name) for name in names}
    _check_coverage(plan, arguments.toolchain or (), matrix.requested)
    verdicts = []
    with session:
        for name, targets in plan.items():
            for target in targets:
                try:
                    folder = session.cache.scratch_folder() / f"smoke-{name}-{target.name}"
                    cell = smoke_cell(matrix, name, target, folder)
                except UsageError as error:
                    if name not in wanted:
                        print(f"{name}: not set up; `doctor --toolchain {name}` explains how")
                        break
                    print(f"{name} for {target.name}: FAILED\n{_indented(str(error))}")
                    verdicts.append(False)
                else:
                    verdicts.append(_examine(session, cell))
    if not verdicts:
        raise UsageError("none of these toolchains serves any of these targets")
    return 0 if all(verdicts) else 1


def _check_coverage(
    plan: Mapping[str, list[Profile]],
    toolchains: Sequence[str],
    targets: Mapping[str, list[Profile]],
) -> None:
    """Refuse a toolchain or target that was named but would not be tried."""
    served = {target.name for tried in plan.values() for target in tried}
    for pattern, profiles in targets.items():
        if served.isdisjoint(profile.name for profile in profiles):
            raise UsageError(f"none of these toolchains serves {pattern}")
    for name in toolchains:
        if not plan[name]:
            raise UsageError(f"{name} serves none of these targets")


def _examine(session: Session, cell: Cell) -> bool:
    version = cell.fingerprint["version"]
    print(printable(f"{cell.at.toolchain} {version} for {cell.at.target.name}"), flush=True)
    healthy = True
    for stage in cell.stages:
        result = session.run(cell, stage)
        healthy &= result.outcome == "passed"
        print(f"  {stage:<9} {_line(result)}", flush=True)
        if result.outcome == "failed":
            print(_indented(failure_text(result), 4))
        elif result.outcome == "passed":
            for finding in result.findings:
                print(_indented(f"warning: {finding_line(finding)}", 4))
    return healthy


def _line(result: Result) -> str:
    if result.outcome != "passed":
        return result.outcome.upper()
    figures = result.metrics
    if "mismatches" in figures:
        return f"ok, {figures['mismatches']} mismatches ({result.evidence})"
    return f"ok, {figures['sqnr_db']:.1f} dB" if "sqnr_db" in figures else f"ok ({result.evidence})"


def _indented(text: str, spaces: int = 2) -> str:
    return textwrap.indent(printable(text), " " * spaces)
