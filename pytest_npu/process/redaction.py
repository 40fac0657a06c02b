"""Replaces each secret's value by ${NAME}."""

import json
import os
from collections.abc import Mapping

SHORTEST_SECRET = 6  # shorter values, such as 1 or true, would be found everywhere


def redacted(text: bytes, secrets: Mapping[str, str]) -> bytes:
    names = {
        spelling: name
        for name, value in secrets.items()
        for line in value.splitlines()
        if len(line) >= SHORTEST_SECRET
        for spelling in (line, repr(line)[1:-1], json.dumps(line)[1:-1])
    }
    for spelling in sorted(names, key=len, reverse=True):
        text = text.replace(os.fsencode(spelling), f"${{{names[spelling]}}}".encode())
    return text


def redacted_text(text: str, secrets: Mapping[str, str]) -> str:
    return redacted(text.encode(errors="backslashreplace"), secrets).decode(errors="replace")
