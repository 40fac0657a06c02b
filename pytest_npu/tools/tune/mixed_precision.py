"""Which layers to widen, for a given share of the work."""

from collections.abc import Mapping, Sequence

from pytest_npu.compare.layers.suspects import wide_share, widened_with
from pytest_npu.results import LayerFigures

SHARES = (0.02, 0.05, 0.1, 0.15, 0.25, 0.5)
_WORTH_NAMING = 0.02  # of the harm that is left
_FREE = 0.002


def next_share(layers: Sequence[LayerFigures], harms: Mapping[str, float], last: float) -> float:
    """The next round share, or what the most harmful layer costs if that is well short of it."""
    round_share = next(share for share in SHARES if share > last)
    worst = sorted(layers, key=lambda layer: harms.get(layer.tensor, 0))[-1:]
    own = wide_share(layers, widened_with(layers, worst))
    return own if last < own < 0.8 * round_share else round_share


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
