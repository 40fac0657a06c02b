"""The samples on which two models differ most."""

from bisect import insort

from pytest_npu.results import Flip

MAX_FLIPS = 25  # lost, and as many gained


class Flips:
    def __init__(self) -> None:
        self._kept: dict[str, list[tuple[float, Flip]]] = {"lost": [], "gained": []}

    def add(self, sample: str, loss: float, source: str, tested: str) -> None:
        """A negative loss is a gain. Of equal ones, the earlier samples are kept."""
        if not loss:
            return
        flip = Flip(
            sample=sample, change="lost" if loss > 0 else "gained", source=source, tested=tested
        )
        kept = self._kept[flip.change]
        insort(kept, (abs(loss), flip), key=lambda entry: -entry[0])
        del kept[MAX_FLIPS:]

    def listed(self) -> list[Flip]:
        return [flip for kept in self._kept.values() for _, flip in kept]
