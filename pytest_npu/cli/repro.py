"""`pytest-npu repro`"""

import argparse
import itertools
import sys
import time
from pathlib import Path

from pytest_npu.cli.arguments import (
    add_cell_options,
    add_input_shapes,
    open_cell,
    open_session,
    with_flag_advice,
)
from pytest_npu.cli.writing import new_folder
from pytest_npu.errors import UsageError
from pytest_npu.option_values import seconds
from pytest_npu.report.failure import finding_line, one_line, printable
from pytest_npu.results import STAGES
from pytest_npu.tools.repro import reproducing
from pytest_npu.tools.repro.jobs import CutDumpedLayer
from pytest_npu.tools.repro.reproducing import NoReproduction, Reproduction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_options(parser)
    add = parser.add_argument
    add(
        "board",
        nargs="?",
        type=Path,
        metavar="DUMPS",
        help="a board's dumps; CASE is then the emulator's dumps",
    )
    add("--stage", choices=STAGES, help="default: the first that fails")
    add("--out", type=Path, metavar="DIR", help="a new or empty folder; default: repro, repro-2...")
    add("--time-limit", type=seconds, default=900.0, metavar="SECONDS", help="default: 900")
    add("--model", type=Path, help="the model that produced the dumps")
    add_input_shapes(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    names = itertools.chain(["repro"], (f"repro-{number}" for number in itertools.count(2)))
    out = arguments.out or next(path for path in map(Path, names) if not path.exists())
    reproduce = _from_dumps if arguments.board else _from_case
    try:
        with new_folder(out) as draft:
            result = reproduce(arguments, draft)
    except NoReproduction as reason:
        print(printable(str(reason)))
        return 1
    print(one_line(f"wrote {out}"), *(one_line(f"  {line}") for line in result.evidence), sep="\n")
    print(
        *result.notes, "It contains your weights and data: review it before you send it.", sep="\n"
    )
    return 0


def _from_case(arguments: argparse.Namespace, folder: Path) -> Reproduction:
    if arguments.model or arguments.input_shape:
        raise UsageError("--model and --input-shape are for two sets of dumps; a case has its own")
    start = time.monotonic()

    def tell(text: str) -> None:
        print(f"{time.monotonic() - start:5.0f} s  {one_line(text)}", file=sys.stderr, flush=True)

    with open_cell(arguments) as (session, cell):
        failure = reproducing.first_failure(session, cell, arguments.stage)
        tell(f"{failure.result.stage}: {finding_line(failure.result.errors[0])}")
        if reproducing.is_recorded(failure):
            return reproducing.recorded(session, failure, folder)
        return reproducing.reduced(session, failure, arguments.time_limit, tell, folder)


def _from_dumps(arguments: argparse.Namespace, folder: Path) -> Reproduction:
    session = open_session(arguments, toolchains=(), live_boards=False)
    targets = session.matrix.requested_targets
    if not arguments.model or len(targets) != 1:
        raise UsageError("two sets of dumps need --model, and one --target")
    if arguments.stage or arguments.variant or arguments.toolchain or arguments.device:
        raise UsageError("--stage, --variant, --toolchain and --device are for a case")
    job = CutDumpedLayer(
        working_folder=Path.cwd(),
        emulator=arguments.case,
        board=arguments.board,
        model=arguments.model,
        input_shapes=dict(arguments.input_shape),
        folder=folder.absolute(),
    )
    with session, with_flag_advice():
        return reproducing.dumped(session, job, targets[0])
