"""From the layers' figures to the few that are to blame, and what widening them takes."""

from collections.abc import Collection, Sequence

from pytest_npu.results import LayerFigures

_NEAR_THE_WORST_DB = 6
_MOST_SUSPECTS = 8
_SHARE_OF_HARM = 0.5
_HARMLESS_DB = 100
_SOUND_INPUT_DB = 20
# These hand their input's codes on, and with them their width and scale.
_PASSING_ON = {
    "Concat", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather",
    "MaxPool", "Resize", "Pad", "DepthToSpace", "SpaceToDepth", "Identity",
}  # fmt: skip


def harm(layer: LayerFigures) -> float:
    """Noise at the outputs, as a share of their power. Those of several layers roughly add."""
    return 0.0 if layer.impact_sqnr_db is None else 10 ** (-layer.impact_sqnr_db / 10)


def suspects(layers: Sequence[LayerFigures]) -> list[LayerFigures]:
    """The cause first, then the rest in graph order. None if the error is spread over many."""
    worst = max(layers, key=harm, default=None)
    if worst is None or harm(worst) <= 10 ** (-_HARMLESS_DB / 10):
        return []
    near = [each for each in layers if harm(each) >= harm(worst) * 10 ** (-_NEAR_THE_WORST_DB / 10)]
    if len(near) > _MOST_SUSPECTS or sum(map(harm, near)) < _SHARE_OF_HARM * sum(map(harm, layers)):
        return []
    # A layer whose inputs are already far off may do its harm only because they are.
    cause = near[0] if worst.inherited_sqnr_db < _SOUND_INPUT_DB else worst
    return [cause, *(each for each in near if each is not cause)]


def widened_with(
    layers: Sequence[LayerFigures], chosen: Collection[LayerFigures]
) -> list[LayerFigures]:
    """An input is as wide as its readers, and a Concat would narrow its inputs again."""
    wide = {each.tensor for each in chosen}
    entries = {each.tensor for each in chosen if not each.nodes}
    found = []
    for each in layers:
        reads_entry = entries.intersection(each.inputs)
        if each.operator in _PASSING_ON and wide.intersection(each.inputs):
            wide.add(each.tensor)
            entries.update([each.tensor] if reads_entry else [])
            found += [each] * (each.operator == "Concat" or each in chosen)
        elif reads_entry or (each.nodes and each in chosen):
            wide.add(each.tensor)
            found.append(each)
    return found


def wide_share(layers: Sequence[LayerFigures], widened: Collection[LayerFigures]) -> float:
    """Of all multiply-accumulates, those in a widened layer or on a 16-bit input."""
    own = {each.tensor for each in widened}
    wide = own | {each.tensor for each in layers if (each.bits or 8) > 8}
    work = 0
    for each in layers:
        reads_wide = not wide.isdisjoint(each.inputs)
        work += each.macs * (reads_wide or each.tensor in own)
        if reads_wide and each.operator in _PASSING_ON:
            wide.add(each.tensor)
    return work / max(sum(each.macs for each in layers), 1)
