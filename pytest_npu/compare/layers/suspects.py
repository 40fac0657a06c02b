"""Chooses the layers that cause a loss, and those that need 16 bits to remove it."""

from collections.abc import Collection, Sequence

from pytest_npu.models.op_classes import SCALE_PRESERVING
from pytest_npu.results import LayerFigures

_NEAR_THE_WORST_DB = 6
_MOST_SUSPECTS = 8
_MIN_SHARE = 0.5
_HARMLESS_DB = 100
GOOD_DB = 20
_EXPLAINING_DB = 6  # a quarter of the noise
_CANCELLED_DB = 10
_KEEP_BIT_WIDTH = SCALE_PRESERVING | {"Concat"}


def sensitivity(layer: LayerFigures) -> float:
    """The noise that a layer causes, as a share of the outputs' power. Shares roughly add up."""
    return 0.0 if layer.impact_sqnr_db is None else 10 ** (-layer.impact_sqnr_db / 10)


def suspects(layers: Sequence[LayerFigures]) -> list[LayerFigures]:
    """The cause first, then the rest in graph order. Empty if many layers share the error."""
    worst = max(layers, key=sensitivity, default=None)
    if worst is None or sensitivity(worst) <= 10 ** (-_HARMLESS_DB / 10):
        return []
    threshold = sensitivity(worst) * 10 ** (-_NEAR_THE_WORST_DB / 10)
    near = [layer for layer in layers if sensitivity(layer) >= threshold]
    total = sum(map(sensitivity, layers))
    if len(near) > _MOST_SUSPECTS or sum(map(sensitivity, near)) < _MIN_SHARE * total:
        return []
    # A layer whose inputs are already bad may have a large error only for that reason.
    cause = worst
    if worst.inherited_sqnr_db < GOOD_DB:
        upstream = {worst.tensor}
        for layer in reversed(layers):
            if layer.tensor in upstream:
                upstream.update(layer.inputs)
        cause = next(layer for layer in near if layer.tensor in upstream)
    return [cause, *(layer for layer in near if layer is not cause)]


def accounts_for(impact_db: float, measured_db: float) -> bool:
    """Whether a layer's impact is about the size of the error that was measured at the outputs.

    An impact far above it is cancelled by another layer, or is in a quantized source too. That does
    not hold for a large error, which later layers clip.
    """
    cancelled = measured_db >= _CANCELLED_DB and impact_db < measured_db - _CANCELLED_DB
    return impact_db <= measured_db + _EXPLAINING_DB and not cancelled


def layers_to_promote(
    layers: Sequence[LayerFigures], chosen: Collection[LayerFigures]
) -> list[LayerFigures]:
    """The layers to set to 16 bits, so that the chosen tensors have and keep 16 bits.

    A model input gets its width from its readers, and an 8-bit Concat would narrow its inputs.
    """
    in_16_bits = {layer.tensor for layer in chosen}
    model_inputs = {layer.tensor for layer in chosen if not layer.nodes}
    needed = []
    for layer in layers:
        reads_model_input = model_inputs.intersection(layer.inputs)
        if layer.operator in _KEEP_BIT_WIDTH and in_16_bits.intersection(layer.inputs):
            in_16_bits.add(layer.tensor)
            if reads_model_input:
                model_inputs.add(layer.tensor)
            if layer.operator == "Concat" or layer in chosen:
                needed.append(layer)
        elif reads_model_input or (layer.nodes and layer in chosen):
            in_16_bits.add(layer.tensor)
            needed.append(layer)
    return needed


def share_in_16_bits(layers: Sequence[LayerFigures], promoted: Collection[LayerFigures]) -> float:
    """The share of all multiply-accumulates that are in a 16-bit layer or on a 16-bit input."""
    own = {layer.tensor for layer in promoted}
    in_16_bits = own | {layer.tensor for layer in layers if (layer.bits or 8) > 8}
    macs = 0
    for layer in layers:
        reads_16_bits = not in_16_bits.isdisjoint(layer.inputs)
        if reads_16_bits or layer.tensor in own:
            macs += layer.macs
        if reads_16_bits and layer.operator in _KEEP_BIT_WIDTH:
            in_16_bits.add(layer.tensor)
    return macs / max(sum(layer.macs for layer in layers), 1)
