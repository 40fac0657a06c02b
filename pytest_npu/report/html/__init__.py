"""A run, as one page that works offline."""

import base64
import hashlib
from collections import defaultdict
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from pytest_npu.report import plots
from pytest_npu.report.cells import CellResults, cell_title
from pytest_npu.report.changes import changes_from_baselines
from pytest_npu.report.failure import mismatch_lines, printable
from pytest_npu.report.figures import check_bound, check_value
from pytest_npu.report.html.table import figure_rows
from pytest_npu.report.layers import cause_rows, layer_table
from pytest_npu.report.matrix import cell_status
from pytest_npu.report.overview import EVIDENCE, Overview
from pytest_npu.report.variants import flat_options, option_differences
from pytest_npu.results import Results

_FOLDER = Path(__file__).parent
_MANY_PLOTS = 2000  # in a page that would hold more, a passing stage shows only its worst outputs
_FEW_PLOTS = 3
_MAX_VARIANTS = 6
_FOR_TEMPLATES = (
    cause_rows, cell_status, cell_title, check_bound, check_value, figure_rows, flat_options,
    layer_table, mismatch_lines, plots.is_worth_plotting, plots.layer_plot, plots.scatters,
)  # fmt: skip


def html_report(results: Results) -> str:
    run = Overview(results)
    changes = changes_from_baselines(run.results)
    script = (_FOLDER / "page.js").read_text(encoding="utf-8")
    plot_count = sum(len(each.scatter) for each in run.results if plots.is_worth_plotting(each))
    page = _environment().get_template("page.html")
    return page.render(
        run=run,
        changes=changes,
        changed={change.result.id.rpartition("::")[0] for change in changes},
        anchors={
            result.id: f"cell-{index}"
            for index, cell in enumerate(run.cells)
            for result in cell.results.values()
        },
        variants=_Variants(run.cells).beside,
        most_plots=_FEW_PLOTS if plot_count > _MANY_PLOTS else None,
        style=Markup((_FOLDER / "style.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_digest=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {function.__name__: function for function in _FOR_TEMPLATES}
    environment.globals["EVIDENCE"] = EVIDENCE
    return environment


class _Variants:
    def __init__(self, cells: list[CellResults]) -> None:
        self._families: dict[tuple[str, ...], list[CellResults]] = defaultdict(list)
        for cell in cells:
            self._family(cell).append(cell)

    def _family(self, cell: CellResults) -> list[CellResults]:
        return self._families[cell.first.case, cell.first.target, cell.first.toolchain]

    def beside(self, cell: CellResults) -> list[tuple[CellResults, list[tuple[str, str, str]]]]:
        others = [other for other in self._family(cell) if other is not cell][:_MAX_VARIANTS]
        found = ((other, option_differences(cell, other)) for other in others)
        return [(other, differences) for other, differences in found if differences is not None]
