"""What a reader of a vendor's dumps returns, and the helpers that readers share."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_npu.errors import InputError
from pytest_npu.tensors import Traced


@dataclass(frozen=True)
class Dump:
    """The per-layer dumps in a folder. Their values are loaded only when `read` is called."""

    read: Callable[[], list[Traced]]
    files: Sequence[Path] = ()  # those that hold the layers
    other_files: Sequence[Path] = ()  # the tool's own, which must not be read as tensors
    order_from: str | None = None  # the file that gives the execution order, if one does
    has_shapes: bool = True  # if not, the arrays are flat, in C order
    has_signs: bool = True  # if not, the reader guessed whether integers are signed
    names_hint: str = ""  # how to get the model's tensor names, if the layers lack them
    floats_hint: str = ""  # how to make the tool dump real values
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a layer whose file name is ambiguous, the tensors that it may be, in the order to try."""

    def name_among(self, name: str, known: Container[str]) -> str:
        """The layer's first alias that is known, or else its own name."""
        return next((alias for alias in self.aliases.get(name, ()) if alias in known), name)


DumpReader = Callable[[Path, Sequence[Path]], Dump | None]
"""The type of `Toolchain.read_dumps`."""


def file_name(tensor: str) -> str:
    """The name of a tensor's file, without an extension."""
    return re.sub(r"[^A-Za-z0-9_.-]|^\.", "_", tensor)


def saved_names(tensors: Sequence[str]) -> dict[str, str]:
    """The name of each tensor's file. Names that would collide are numbered."""
    names = {name: name for name in tensors if file_name(name) == name}
    taken = set(names)
    for name in tensors:
        stem, count = file_name(name), 1
        while name not in names:
            if (wanted := stem if count == 1 else f"{stem}_{count}") not in taken:
                names[name] = wanted
                taken.add(wanted)
            count += 1
    return {name: names[name] for name in tensors}


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sorts paths so that 2 comes before 10."""

    def key(path: Path) -> tuple[list[int | str], str]:
        parts = re.split(r"([0-9]+)", str(path))
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)

    return sorted(paths, key=key)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
