"""`pytest-npu tune`"""

import argparse
import json
import sys
import time
from typing import Any

from pytest_npu.cli.arguments import add_cell_options, open_cell
from pytest_npu.option_values import seconds
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.report.failure import failure_text, printable
from pytest_npu.results import Metrics
from pytest_npu.results.metrics import main_metric
from pytest_npu.tools.tune import Candidate, Tuner, Tuning


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_options(parser)
    parser.add_argument(
        "--time-limit", type=seconds, default=900.0, metavar="SECONDS", help="default: 900"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    """Print the best options as YAML. Progress goes to stderr."""
    start = time.monotonic()

    def tell(trial: Candidate) -> None:
        if trial.result:
            verdict = "misses" if trial.result.errors else "meets"
            text = (
                f"  on the evaluation data: {_figures(trial.result.metrics)}; {verdict} the budget"
            )
        else:
            text = f"{_summary(trial)}: {_figures(trial.measured.metrics)}"
        print(f"{time.monotonic() - start:5.0f} s  {printable(text)}", file=sys.stderr, flush=True)

    with open_cell(arguments) as (session, cell):
        print(f"tuning {cell.at.case} for {cell.name} on its calibration data", file=sys.stderr)
        tuning = Tuner(session, cell, arguments.time_limit, tell).run()
    if tuning.before and not tuning.before.errors:
        print(f"# The case meets its budget as it is: {_figures(tuning.before.metrics)}.")
        return 0
    if tuning.solution:
        print(_yaml(cell, tuning, tuning.solution))
        return 0
    if tuning.out_of_time:
        print("# The time limit was reached before any options met the budget; rerun to continue.")
    elif tuning.before and not tuning.trials:
        print(
            f"no quantization option can fix this:\n{failure_text(tuning.before)}", file=sys.stderr
        )
    else:
        print(f"# No options that {cell.at.target.name} supports meet the budget.")
    if judged := [trial for trial in tuning.trials if trial.result and trial.options]:
        print("# These options came closest:", _yaml(cell, tuning, judged[-1]), sep="\n")
    return 1


def _figures(metrics: Metrics) -> str:
    name = main_metric(metrics)
    task = [f"{name} {metrics[name]:.3f}"] if name else []
    sqnr = [f"{metrics['sqnr_db']:.1f} dB"] if "sqnr_db" in metrics else []
    return ", ".join(task + sqnr) or "no figures"


def _summary(trial: Candidate) -> str:
    parts = [f"{k} {str(v).lower()}" for k, v in trial.options.items() if k != "layers"]
    if layers := trial.options.get("layers"):
        parts.append(f"{len(layers)} layers in 16 bits ({trial.share:.1%} of the MACs)")
    return ", ".join(parts) or "unchanged"


def _yaml(cell: Cell, tuning: Tuning, trial: Candidate) -> str:
    assert tuning.before is not None and trial.result is not None
    before, after = tuning.before, trial.result
    evaluated = sum(bool(other.result and other.options) for other in tuning.trials)
    asked = cell.request.quantization.model_dump(exclude_defaults=True)
    layers = trial.options.get("layers", {})
    layers = {k: v for k, v in asked.pop("layers", {}).items() if k not in layers} | layers
    options: dict[str, Any] = asked | trial.options
    options.pop("layers", None)
    if options.get("range_method") not in (None, "percentile"):
        options.pop("percentile", None)
    lines = [
        f"# On {after.samples} evaluation samples: {_figures(after.metrics)}, "
        f"from {_figures(before.metrics)}. {evaluated} candidate(s) were tried on them.",
        f"# This puts {trial.share:.1%} of the multiply-accumulates in 16 bits.",
        "quantization:",
        *(f"  {name}: {str(value).lower()}" for name, value in options.items()),
    ]
    if layers:
        lines.append("  layers:")
        lines += [f"    {json.dumps(k, ensure_ascii=False)}: {bits}" for k, bits in layers.items()]
    return printable("\n".join(lines))
