"""Errors that a user can mend. They are shown as messages, never as tracebacks."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

Key = tuple[str | int, ...]


class InputError(Exception):
    """Bad input. `key` is the place in the case file that led to it, where that is known."""

    def __init__(self, message: str, *, key: Key = ()) -> None:
        super().__init__(message)
        self.key = key


class UsageError(InputError):
    """The run cannot be set up as asked: an unknown target, a missing toolchain."""


class FindingError(Exception):
    """A step cannot go on, for a reason that has a finding code of its own."""

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.hint = hint


@contextmanager
def blame(*key: str | int) -> Iterator[None]:
    """Attribute input errors that have no place yet to this key of the case file."""
    try:
        yield
    except InputError as error:
        error.key = error.key or key
        raise


def suggest(name: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or else the choice."""
    names = list(valid)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"did you mean '{by_lower_case[nearest[0]]}'?"
    return f"choose from {format_list(names, 16)}" if names else "there are none"


def near_miss(name: str, valid: Iterable[str]) -> str | None:
    """The valid name of which `name` is most likely a typing mistake, if there is one.

    Names that differ in a number or a size letter, as yolov8n and yolov8s do, are not mistakes.
    """
    name = name.lower()

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text)

    def sizes(text: str) -> list[str]:
        parts = re.findall(r"\d+|[^\W\d_]+", text)
        return [part for part in parts if part.isdigit() or len(part) == 1]

    for candidate in valid:
        other = candidate.lower()
        is_alike = sorted(name) == sorted(other) or get_close_matches(name, [other], cutoff=0.8)
        is_slip = is_alike and abs(len(name) - len(other)) <= 2 and sizes(name) == sizes(other)
        if is_slip or letters(name) == letters(other):
            return candidate
    return None


def format_list(names: Iterable[object], limit: int = 4) -> str:
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra; in a clone of pytest-npu, "
        f"run: pip install '.[{extra}]'"
    )
