"""Logs, whatever bytes they hold and however long they grow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

MAX_LOG_BYTES = 32 * 2**20
_KEPT_BYTES = 2**20
_TAIL_BYTES = 16_384
_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")
# Python's traceback stays in the log. The tail shows the lines before it.
_STACK = re.compile(
    r'Traceback \(most recent|Stack \(most recent|Extension modules:|  File "|    .*|\s*$'
    r"|Current thread 0x|Fatal Python error"
)
_ERROR_WORDS = re.compile(
    r"(?<!\b0 )(error|exception)\b|\b(fatal|fail(ed|ure)|abort(ed)?|assertion|terminate called)\b"
    r"|segmentation fault",
    re.IGNORECASE,
)
# Such a line is not the error, whatever words it has: its level is lower, or it only leads to one.
_NOT_THE_ERROR = re.compile(
    r"^\W*([WID]\d* |(?i:warn(ing)?|info|debug)\b)|\[[WIV]:|\[(?i:warn(ing)?|info|debug)\]"
    r"|: \w*Warning: |Traceback \(most recent|the above exception|The above exception"
)


@dataclass(frozen=True)
class KnownMessage:
    """A line that a toolchain is known to print. A fatal one fails a call that exits with 0.

    A harmless one is never quoted as the cause of a failure.
    """

    pattern: str  # a regular expression
    meaning: str
    fatal: bool = False
    harmless: bool = False


def readable(raw: bytes) -> str:
    return _CONTROL.sub("", raw.decode("utf-8", "replace").replace("\r", "\n"))


def _lines(log: Path, last_bytes: int, first_bytes: int = 0) -> list[str]:
    try:
        with log.open("rb") as file:
            start = file.read(first_bytes)
            file.seek(max(len(start), log.stat().st_size - last_bytes))
            return readable(start + file.read(last_bytes)).split("\n")
    except OSError:
        return []


def log_tail(log: Path, lines: int = 8) -> list[str]:
    return [line[:200] for line in _lines(log, _TAIL_BYTES) if not _STACK.match(line)][-lines:]


def first_error_line(log: Path, known: Sequence[KnownMessage]) -> tuple[str, str | None] | None:
    """The first line that is known, with its meaning, or the first that looks like an error."""
    lines = [line[:1000] for line in dict.fromkeys(_lines(log, _KEPT_BYTES, _KEPT_BYTES))]
    harmless = [re.compile(message.pattern) for message in known if message.harmless]
    lines = [line for line in lines if not any(pattern.search(line) for pattern in harmless)]
    patterns = [(re.compile(message.pattern), message.meaning) for message in known]
    for line in lines:
        for pattern, meaning in patterns:
            if pattern.search(line):
                return line.strip()[:300], meaning
    for line in lines:
        if _ERROR_WORDS.search(line) and not (_STACK.match(line) or _NOT_THE_ERROR.search(line)):
            return line.strip()[:300], None
    return None


def trim(log: Path) -> None:
    """Drop the middle of a log that has grown too long. Its writers append, so they continue."""
    if log.stat().st_size > MAX_LOG_BYTES:
        with log.open("r+b") as file:
            file.seek(-_KEPT_BYTES, 2)
            end = file.read(_KEPT_BYTES)
            file.truncate(_KEPT_BYTES)
        with log.open("ab") as file:
            file.write(b"\n[the middle of this log was dropped]\n" + end)
