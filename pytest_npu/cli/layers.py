"""`pytest-npu layers`"""

import argparse
import math
from pathlib import Path

from pytest_npu.cli.arguments import add_cell_options, count, open_cell
from pytest_npu.cli.writing import write_json
from pytest_npu.errors import InputError
from pytest_npu.pipeline.explaining import Effort
from pytest_npu.report.failure import failure_text, layer_table, printable
from pytest_npu.results import STAGES

_LEGEND = """\
SQNR in dB, on {} samples. inherited: the float layer on the toolchain's inputs, against the
float model. own: the toolchain against that. impact: the model's worst output, with only this
layer's own error. flat: channels that vary by less than a step. +: fused nodes. *: suspects."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_options(parser)
    add = parser.add_argument
    add("--stage", choices=STAGES, default="quantize")
    add("--samples", type=count, default=16, help="default: 16")
    add("--json", type=Path, metavar="PATH", help="write the stage's result, with every layer")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    with open_cell(arguments) as (session, cell):
        if arguments.stage not in cell.stages:
            raise InputError(f"{cell.name} has no {arguments.stage} stage")
        effort = Effort(samples=arguments.samples, runs=400)
        result = session.run(cell, arguments.stage, math.inf, effort)
    analysis = result.layer_analysis
    if analysis and analysis.layers:
        print(
            printable(layer_table(analysis)),
            _LEGEND.format(analysis.samples),
            sep="\n\n",
            end="\n\n",
        )
    if result.outcome == "passed":
        print(printable(analysis.note + "\n" if analysis and analysis.note else ""), end="")
        print(f"{result.stage} meets its limits, so no layer is named as a cause")
    else:
        print(failure_text(result))
    if arguments.json:
        write_json(arguments.json, result.model_dump(mode="json"))
    return int(result.outcome != "passed")
