"""A layer analysis, as a few lines of a failure or as a whole table."""

import json

from tabulate import tabulate

from pytest_npu.errors import format_list
from pytest_npu.results import LayerAnalysis, LayerFigures


def layers_yaml(names: list[str]) -> str:
    return "{" + ", ".join(f"{json.dumps(name, ensure_ascii=False)}: 16" for name in names) + "}"


def cause_rows(analysis: LayerAnalysis) -> list[tuple[str, str]]:
    by_name = {layer.name: layer for layer in analysis.layers}
    blamed = [by_name[name] for name in analysis.suspects]
    rows: list[tuple[str, str]] = []
    for layer in blamed[:3]:
        rows.append(("suspect" if rows else "first bad", f"{_title(layer)}: {_evidence(layer)}"))
    if blamed[3:]:
        rows.append(("suspect", format_list(layer.name for layer in blamed[3:])))
    if tried := analysis.widening:
        effect = f"{tried.sqnr_db_before:.1f} to {tried.sqnr_db:.1f} dB"
        setting = f"quantization: {{layers: {layers_yaml(tried.layers)}}}"
        text = f"{setting} takes the output from {effect} on {analysis.samples} samples"
        rows.append(("measured", text + ("" if tried.confirms else ", so 16 bits do not fix it")))
    return rows + ([("layers", analysis.note)] if analysis.note else [])


def _title(layer: LayerFigures) -> str:
    fused = [name for name in layer.nodes if name != layer.name]
    return f"{layer.name} ({layer.operator}{', with ' + format_list(fused, 3) if fused else ''})"


def _evidence(layer: LayerFigures) -> str:
    facts = [f"its own error alone leaves {layer.impact_sqnr_db:.1f} dB at the output"]
    if layer.flat_channels:
        facts.append(
            f"{layer.flat_channels} of {layer.channels} channels vary by less than a step "
            f"({layer.step:.2g})"
        )
    if layer.saturated and layer.saturated >= 0.001:
        facts.append(f"{layer.saturated:.1%} of its values saturate")
    return "; ".join(facts)


def layer_table(analysis: LayerAnalysis) -> str:
    def db(value: float | None) -> str:
        return "" if value is None else "exact" if value >= 200 else f"{value:.1f}"

    rows = [
        [
            "*" if layer.name in analysis.suspects else "",
            layer.name,
            f"{layer.operator}+" if len(layer.nodes) > 1 else layer.operator,
            *map(db, (layer.inherited_sqnr_db, layer.own_sqnr_db, layer.sqnr_db)),
            db(layer.impact_sqnr_db),
            f"{layer.saturated:.2%}" if layer.saturated else "",
            f"{layer.flat_channels}/{layer.channels}" if layer.flat_channels else "",
        ]
        for layer in analysis.layers
    ]
    headers = ["", "layer", "operator", "inherited", "own", "total", "impact", "saturated", "flat"]
    return tabulate(rows, headers, disable_numparse=True, colalign=["left"] * 3 + ["right"] * 6)
