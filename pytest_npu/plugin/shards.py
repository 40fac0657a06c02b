"""Which cells are a shard's own."""

import argparse
import re
from collections.abc import Iterable
from typing import NamedTuple


class Shard(NamedTuple):
    number: int  # from 1
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def others(self, test_ids: Iterable[str]) -> set[str]:
        """The tests that it leaves. Cells are dealt by name, which holds no folder."""
        cell_of = {test_id: test_id.rpartition("::")[0] for test_id in test_ids}
        own = set(sorted(set(cell_of.values()))[self.number - 1 :: self.of])
        return {test_id for test_id, cell in cell_of.items() if cell not in own}


def shard(text: str) -> Shard:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"'{text}' is not I/N with I from 1 to N, as in 2/4")
    return Shard(int(match[1]), int(match[2]))
