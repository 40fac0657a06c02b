"""Which layers to widen, for a given share of the work."""

from collections.abc import Mapping, Sequence

from pytest_npu.judge.layers.suspects import wide_share, widened_with
from pytest_npu.results import LayerFigures

_WORTH_NAMING = 0.02  # of the harm that is left
_FREE = 0.002


def choose_layers(
    layers: Sequence[LayerFigures], harms: Mapping[str, float], share: float
) -> list[LayerFigures]:
    """A knapsack, filled by harm for cost, and again starting from the most harmful that fits."""

    def cost(chosen: list[LayerFigures]) -> float:
        return wide_share(layers, widened_with(layers, chosen))

    def harm(layer: LayerFigures) -> float:
        return harms.get(layer.tensor, 0)

    alone = {layer.tensor: cost([layer]) for layer in layers if harm(layer)}
    fitting = [layer for layer in layers if alone.get(layer.tensor, 2) <= share]
    fitting.sort(key=lambda layer: harm(layer) / (alone[layer.tensor] + _FREE), reverse=True)

    def filled(chosen: list[LayerFigures]) -> list[LayerFigures]:
        for layer in fitting:
            left = sum(harms.values()) - sum(map(harm, chosen))
            matters = layer not in chosen and harm(layer) >= _WORTH_NAMING * left
            if matters and cost([*chosen, layer]) <= share:
                chosen = [*chosen, layer]
        return chosen

    starts = [[], sorted(fitting, key=harm)[-1:]]
    return widened_with(layers, max(map(filled, starts), key=lambda c: sum(map(harm, c))))
