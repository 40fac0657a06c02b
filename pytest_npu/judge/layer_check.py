"""Decides what the check of each layer means for the verdict and the evidence of `compile`."""

from collections.abc import Sequence

from pytest_npu.config.limits import Limit, ThresholdSource, resolve_limits
from pytest_npu.errors import format_list
from pytest_npu.results import Finding, LayerCheck, Measurement, Mismatch

LAYER_LIMIT = "max_layer_lsb"


def layer_limit(sources: Sequence[ThresholdSource]) -> Limit | None:
    """The limit, if a source names it. A bound of None turns the check off."""
    return next((x for x in resolve_limits(sources, "compile") if x.name == LAYER_LIMIT), None)


def with_layer_check(measured: Measurement, sources: Sequence[ThresholdSource]) -> Measurement:
    """The measurement of `compile`, with the figures, findings and evidence of its layer check."""
    check, limit = measured.layer_check, layer_limit(sources)
    measured = measured.model_copy(deep=True)
    if check and check.max_lsb is not None:
        measured.metrics |= {LAYER_LIMIT: check.max_lsb, "layers_checked": check.layers}
    if limit is None or limit.bound is None:
        if check and check.clearly_wrong:
            measured.findings.append(_wrong_layers(check))
    elif check and check.max_lsb is not None:
        beyond = [layer for layer in check.mismatches if (layer.max_lsb or 0) > limit.bound]
        if beyond and not measured.mismatch:
            measured.mismatch = _worst(beyond)
            measured.first_bad_layer = measured.mismatch.layer
        if gaps := _gaps(check):
            measured.findings.append(_unchecked(limit, f"checked {check.layers} layer(s), {gaps}"))
        elif measured.evidence == "same-simulator":
            measured.evidence = "independent"
    elif measured.evidence == "independent" and "max_lsb" in measured.layers:
        # Two implementations were compared in every layer, which is the stricter check.
        measured.metrics[LAYER_LIMIT] = measured.layers["max_lsb"]
    elif not limit.own and measured.evidence != "independent":  # a case's own limit is `bad-input`
        measured.findings.append(_unchecked(limit, f"checked no layer: {why_no_layers(measured)}"))
    return measured


def why_no_layers(measured: Measurement) -> str:
    if check := measured.layer_check:
        return check.note or f"no layer can be computed again ({_nodes(check)})"
    return "it applies at compile, to a toolchain that has one simulator and readable weights"


def _worst(layers: Sequence[Mismatch]) -> Mismatch:
    return max(layers, key=lambda layer: layer.max_lsb or 0)


def _wrong_layers(check: LayerCheck) -> Finding:
    wrong = [layer for layer in check.mismatches if layer.tensor in check.clearly_wrong]
    worst = _worst(wrong)
    others = format_list((layer.layer for layer in wrong if layer is not worst), 3)
    return Finding(
        code="layer-mismatch",
        node=worst.layer,
        message=f"the simulator's result for '{worst.layer}' ({worst.operator or 'input'}) differs "
        f"from the operator's, on the same inputs, by up to {worst.max_lsb} LSB in {worst.count} "
        f"of {worst.elements} values"
        + (f": {worst.pattern}" if worst.pattern else "")
        + (f"; also wrong: {others}" if others else ""),
        hint="quantization does not explain this; replace the operator, or report it to the "
        f"vendor. Set `thresholds.compile.{LAYER_LIMIT}` to make it a failure",
    )


def _gaps(check: LayerCheck) -> str | None:
    """Why the checked layers do not prove the whole binary, if they do not."""
    gaps = [f"and not {_nodes(check)}"] if check.unchecked else []
    if check.changed_outputs:
        gaps.append(
            f"but tracing changed the output {format_list(check.changed_outputs, 3)}, so the "
            "binary may compute its layers in another way"
        )
    return ", ".join(gaps) or None


def _nodes(check: LayerCheck) -> str:
    reasons = [f"'{node}' ({reason})" for node, reason in check.unchecked.items()]
    return f"{len(reasons)} node(s): {format_list(reasons, 3)}"


def _unchecked(limit: Limit, text: str) -> Finding:
    return Finding(
        code="layers-unchecked",
        message=f"{limit.origin}: {LAYER_LIMIT} {text}",
        hint="until every layer is checked, the evidence of `compile` stays as it is",
    )
