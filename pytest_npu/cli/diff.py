"""`pytest-npu diff`"""

import argparse
from pathlib import Path

from pytest_npu.cli.arguments import add_input_shapes, with_flag_advice
from pytest_npu.cli.writing import write_json
from pytest_npu.errors import InputError
from pytest_npu.regression.changes import ResultsDifference, diff_results, is_results
from pytest_npu.tools.diff.dumps import diff_dumps
from pytest_npu.tools.diff.record import DumpDifference
from pytest_npu.tools.diff.text import dumps_text, results_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="the reference: dumps, a results file, or RESULTS.json#VARIANT")
    add("b", metavar="B", help="what to compare with it")
    add("--model", type=Path, help="the dumps' model, for execution order, operators and causes")
    add_input_shapes(parser)
    add("--json", type=Path, metavar="PATH", help="write the full result to this file")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    a, b = arguments.a, arguments.b
    result: DumpDifference | ResultsDifference
    if is_results(a) != is_results(b):
        raise InputError(
            f"{a} and {b} cannot be compared: one is a results file and the other is not"
        )
    if is_results(a):
        if arguments.model:
            raise InputError("--model is for dumps, and these are results files")
        result = diff_results(a, b)
        print(results_text(result))
    else:
        with with_flag_advice():
            result = diff_dumps(Path(a), Path(b), arguments.model, dict(arguments.input_shape))
        print(dumps_text(result))
    if arguments.json:
        write_json(arguments.json, result.model_dump())
    return 0 if result.same else 1
