"""model_fx_report.html and .json, laid out as in [v0.32 files]."""

import html
import json
from pathlib import Path

from ktc.image import FAULT, MINOR, REFERENCE

WIDTHS = {
    "input": "model_in",
    "output": "model_out",
    "cpu": "cpu_node",
    "datapath": "datapath",
    "weight": "weight",
}


def _pieces(node, platform):
    """The compiler's nodes for one of the model's, each with its CPU operator or None."""
    if node.op_type == "Resize" and platform == "520":  # [v0.23 log], [performance]
        return [(node.name, "KneronResize")]
    if node.op_type == "Softmax" and platform == "530":  # [v0.32 files]
        stem = f"{node.name}_KNX_div_KNX_reciprocal_KNX_"
        return [
            (f"{stem}log2", "KneronLog2"),
            (f"{stem}mul_KNX_bn", None),
            (f"{stem}pow2", "KneronPow2"),
        ]
    return [(node.name, None)]


def _table(columns, rows):
    def row(label, cells, tag):
        cells = "".join(f"      <{tag}>{html.escape(str(cell))}</{tag}>\n" for cell in cells)
        return f"    <tr>\n      <th>{label}</th>\n{cells}    </tr>\n"

    body = "".join(row(label, cells, "td") for label, cells in rows)
    head = f"  <thead>\n{row('', columns, 'th')}  </thead>\n"
    return f'<table border="1" class="dataframe">\n{head}  <tbody>\n{body}  </tbody>\n</table>'


def _entries(pieces, given):
    # [report] The widths are "customer set".
    entries = {f"{key} bitwidth": given[f"{name}_bitwidth_mode"] for key, name in WIDTHS.items()}
    if FAULT == "analysis ignores widths" or entries["datapath bitwidth"] == "all int8":  # [users]
        entries["datapath bitwidth"] = "int8"
    entries["ip_eval/fps"] = f"{14.3784 * (given.get('dma_bandwidth') or 3.6) / 3.6:g}"
    if MINOR < 32:  # [v0.23 log] This key, and N/A beside a CPU row. [assumed] Until v0.32.
        entries["cpu_node"] = "N/A"
    else:
        on_cpu = "//".join(f"{operator}: {name}" for name, operator, _ in pieces if operator)
        entries["ip_eval/cpu_node"] = on_cpu or "N/A"
    return entries


def write_report(folder, platform, nodes=(), given=None):
    """Without `given`, the stub that a failure leaves."""
    pieces = [(*piece, node.name) for node in nodes for piece in _pieces(node, platform)]
    summary = {"docker_version": REFERENCE, "comments": ""}
    if given:
        summary.update({f"kdp{platform}/{k}": v for k, v in _entries(pieces, given).items()})
    summary["gen fx model report"] = "model_fx_report.html"
    page = "<h1>Summary</h1><br><hr>" + _table(["info"], [(k, [v]) for k, v in summary.items()])
    if given:
        rows = [(name, origin, "CPU" if operator else "NPU") for name, operator, origin in pieces]
        page += f"<br><hr><h2>kdp{platform}</h2><br><hr>"
        page += _table(["node", "node origin", "type"], enumerate(rows))
    Path(folder, "model_fx_report.html").write_text(page, encoding="utf-8")
    if MINOR >= 32:  # [history] v0.23 writes HTML alone. [assumed] So does all before v0.32.
        Path(folder, "model_fx_report.json").write_text(json.dumps(summary))
