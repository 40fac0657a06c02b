"""`pytest-npu sweep`"""

import argparse
import shlex
from pathlib import Path

from pytest_npu.cli.arguments import listed, open_session
from pytest_npu.cli.writing import new_folder
from pytest_npu.errors import UsageError, format_list
from pytest_npu.report.failure import printable
from pytest_npu.tools.sweep import plan_sweep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", required=True, help="one target")
    add("--toolchain", help="default: the one that a case would get")
    add("--op", **listed("ONNX operators; default: all"))
    add("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    chosen = [arguments.toolchain] if arguments.toolchain else []
    session = open_session(arguments, targets=arguments.target.split(","), toolchains=chosen)
    matrix = session.matrix
    with session, new_folder(arguments.out) as draft:
        plan = plan_sweep(matrix, arguments.toolchain, arguments.op or (), draft)
        written = session.call(plan)
    for names, why in (
        (written.on_cpu, f"the profile of {plan.target.name} places on the CPU"),
        (written.not_in_format, f"have no .{plan.format} version"),
    ):
        if names:
            print(f"left out {len(names)} configuration(s) that {why}: {format_list(names)}")
    if not written.cases:
        raise UsageError(f"no configuration of {format_list(plan.operators)} is left to write")
    print(
        f"wrote {len(written.cases)} case(s) for {plan.toolchain} on {plan.target.name}, each in "
        f"{', '.join(plan.precisions)}; run them with:"
    )
    print(printable(f"  pytest {shlex.quote(str(arguments.out))}"))
    return 0
