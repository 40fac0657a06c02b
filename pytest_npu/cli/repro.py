"""`pytest-npu repro`"""

import argparse
import itertools
import sys
import time
from contextlib import closing
from pathlib import Path

from pytest_npu.cli.arguments import (
    add_cell_options,
    add_input_shapes,
    chosen_cell,
    with_flag_advice,
)
from pytest_npu.cli.writing import new_folder
from pytest_npu.config.project import find_root
from pytest_npu.errors import UsageError
from pytest_npu.option_values import seconds
from pytest_npu.pipeline.matrix import Matrix
from pytest_npu.pipeline.standalone import open_steps
from pytest_npu.pipeline.steps import JOBS_MODULE
from pytest_npu.process import ForkServer
from pytest_npu.report.failure import finding_line, one_line, printable
from pytest_npu.results import STAGES
from pytest_npu.tools.repro import reproducing
from pytest_npu.tools.repro.reproducing import NoReproduction, Reproduction
from pytest_npu.tools.repro.workshop import Workshop, open_workshop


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
    add("--model", type=Path, help="the model that the dumps are of")
    add_input_shapes(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    names = itertools.chain(["repro"], (f"repro-{number}" for number in itertools.count(2)))
    out = arguments.out or next(path for path in map(Path, names) if not path.exists())
    reproduce = _from_dumps if arguments.board else _from_case
    try:
        with new_folder(out) as draft, open_workshop(arguments.timeout) as workshop:
            found = reproduce(arguments, workshop, draft)
    except NoReproduction as reason:
        print(printable(str(reason)))
        return 1
    print(one_line(f"wrote {out}"), *(one_line(f"  {line}") for line in found.evidence), sep="\n")
    print(*found.notes, "It holds weights and data of yours: look it over first.", sep="\n")
    return 0


def _from_case(arguments: argparse.Namespace, workshop: Workshop, folder: Path) -> Reproduction:
    if arguments.model or arguments.input_shape:
        raise UsageError("--model and --input-shape are for two sets of dumps; a case has its own")
    (cell, cache_folder), start = chosen_cell(arguments), time.monotonic()

    def tell(text: str) -> None:
        print(f"{time.monotonic() - start:5.0f} s  {one_line(text)}", file=sys.stderr, flush=True)

    with closing(ForkServer(JOBS_MODULE)) as children:
        with open_steps(cache_folder, children) as steps:
            failure = reproducing.first_failure(cell, arguments.stage, steps, arguments.timeout)
            tell(f"{failure.result.stage}: {finding_line(failure.result.errors[0])}")
            if reproducing.is_recorded(failure):
                return reproducing.recorded(failure, workshop, steps, folder)
        with open_steps(workshop.folder / "cache", children, lasting=False) as steps:
            return reproducing.reduced(failure, workshop, steps, arguments.time_limit, tell, folder)


def _from_dumps(arguments: argparse.Namespace, workshop: Workshop, folder: Path) -> Reproduction:
    targets = Matrix(find_root(Path.cwd()), arguments.target or ()).requested_targets
    if not arguments.model or len(targets) != 1:
        raise UsageError("two sets of dumps need --model, and one --target")
    if arguments.stage or arguments.variant or arguments.toolchain or arguments.device:
        raise UsageError("--stage, --variant, --toolchain and --device are for a case")
    paths, shapes = (arguments.case, arguments.board, arguments.model), dict(arguments.input_shape)
    with with_flag_advice():
        return reproducing.dumped(paths, shapes, targets[0], workshop, folder)
