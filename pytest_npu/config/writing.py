"""Writes the YAML of generated cases, line by line so that comments can go between."""

import json
import re
from typing import Any

_NOT_TEXT = ("null", "true", "false", "yes", "no", "on", "off")


def inline_yaml(value: Any) -> str:
    if isinstance(value, dict):
        entries = (f"{inline_yaml(key)}: {inline_yaml(item)}" for key, item in value.items())
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline_yaml, value)) + "]"
    plain = isinstance(value, str) and re.fullmatch(r"(\.\./)*[A-Za-z_/][\w./#-]*", value)
    if plain and value.lower() not in _NOT_TEXT:
        return str(value)
    return json.dumps(value, ensure_ascii=False)


def section(name: str, entries: dict[str, Any]) -> list[str]:
    return [f"{name}:", *(f"  {key}: {inline_yaml(value)}" for key, value in entries.items())]
